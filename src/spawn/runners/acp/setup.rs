//! The requests that come before the prompt, and what an agent's error means.

use std::collections::VecDeque;
use std::path::Path;

use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::messages::{Initialized, RpcError, SessionOpened, parse};
use crate::spawn::runners::opencode::HOSTED_MODELS;
use crate::spawn::runners::options::RunOptions;
use crate::util::text::{self, quote};

const PROTOCOL_VERSION: u32 = 1;
const LOGIN_REQUIRED: i64 = -32000;
const MAX_SESSION_ID_BYTES: usize = 1_024;
const MAX_ERROR_BYTES: usize = 2_000;

/// One request to the agent. Each waits for the result of the one before.
pub struct Request {
    pub step: Step,
    pub method: &'static str,
    pub params: Value,
}

#[derive(Clone, Default, PartialEq, Eq)]
pub enum Step {
    #[default]
    Initialize,
    NewSession,
    ReopenSession,
    /// Choosing this, such as "the model `x`".
    Select(String),
    Prompt,
}

/// Why a run failed.
pub struct Failure {
    pub cause: String,
    /// Whether a caller can bring this about with a runner that works.
    pub is_runner_healthy: bool,
}

/// What a run asks for, and what the agent has said of itself so far.
#[derive(Default)]
pub struct Setup {
    folder: String,
    mode: Option<String>,
    model: Option<String>,
    /// The user's own choice, for a call that has made none.
    usual_model: Option<String>,
    pub is_opencode: bool,
    /// At first, that of the conversation to resume.
    pub session_id: Option<String>,
    pub prompt: String,
    login_advice: String,
    next_requests: VecDeque<Request>,
}

impl Setup {
    pub fn new(options: &RunOptions, mode: Option<&str>, folder: &Path) -> Self {
        Self {
            folder: folder.to_string_lossy().into_owned(),
            mode: mode.map(str::to_owned),
            model: options.model.clone(),
            usual_model: options.usual_model.clone(),
            session_id: options.resume.as_ref().map(|resume| resume.conversation_id.clone()),
            ..Self::default()
        }
    }

    pub fn first_request() -> Request {
        let params = json!({
            "protocolVersion": PROTOCOL_VERSION,
            "clientCapabilities": {
                "fs": {"readTextFile": false, "writeTextFile": false},
                "terminal": false,
            },
            "clientInfo": {"name": "skillgate", "version": crate::VERSION},
        });
        Request { step: Step::Initialize, method: "initialize", params }
    }

    /// The request that follows the `result` of `step`. The last one is the prompt.
    pub fn next_request(
        &mut self,
        step: &Step,
        result: Option<&RawValue>,
    ) -> Result<Request, Failure> {
        if *step == Step::Initialize {
            return self.open_session(parse(result).ok_or_else(|| Failure::unreadable(step))?);
        }
        if matches!(step, Step::NewSession | Step::ReopenSession) {
            // Some agents answer `session/load` with null.
            let opened: Option<SessionOpened> =
                parse(result).ok_or_else(|| Failure::unreadable(step))?;
            let opened = opened.unwrap_or_default();
            if *step == Step::NewSession {
                match &opened.session_id {
                    Some(id) if id.len() <= MAX_SESSION_ID_BYTES => {
                        self.session_id = Some(id.clone());
                    }
                    _ => return Err(Failure::unreadable(step)),
                }
            }
            self.keep_to_usual_model(&opened)?;
            self.queue_selections(&opened)?;
        }
        match self.next_requests.pop_front() {
            Some(request) => Ok(request),
            None => Ok(self.prompt_request()),
        }
    }

    /// What it means that the agent answered `step` with `error`.
    pub fn failure(&self, step: &Step, error: &RawValue) -> Failure {
        let Some(error) = parse::<RpcError<'_>>(Some(error)) else {
            return Failure::unreadable(step);
        };
        let mut words = text::prefix(&error.message, MAX_ERROR_BYTES).to_owned();
        // A message such as "Internal error" has its cause here.
        if let Some(data) = error.data {
            words = format!("{words} {}", text::prefix(data.get(), MAX_ERROR_BYTES));
        }
        if error.code == LOGIN_REQUIRED {
            return Failure::of_runner(format!(
                "it needs a login. Log in with the agent's own program, or pass its key through \
                the runner's `extra_env`.{} It said: {words}",
                self.login_advice
            ));
        }
        match step {
            Step::ReopenSession => {
                Failure::of_call(format!("it couldn't resume the conversation: {words}"))
            }
            Step::Select(what) if self.is_opencode && words.contains("model not found") => {
                Failure::of_call(format!(
                    "it didn't accept {what}. Check the name, and that the server has the \
                    provider's key or OpenCode its login. It said: {words}"
                ))
            }
            Step::Select(what) => Failure::of_call(format!("it didn't accept {what}: {words}")),
            Step::Initialize | Step::NewSession | Step::Prompt => Failure::of_runner(words),
        }
    }

    fn open_session(&mut self, agent: Initialized) -> Result<Request, Failure> {
        if agent.protocol_version != PROTOCOL_VERSION {
            return Err(Failure::of_runner(format!(
                "it speaks version {} of ACP, and skillgate speaks version {PROTOCOL_VERSION}",
                agent.protocol_version
            )));
        }
        let name = agent.agent_info.and_then(|info| info.name);
        self.is_opencode = name.as_deref() == Some("OpenCode");
        if let Some(method) = agent.auth_methods.iter().flatten().next() {
            let advice = method.description.as_ref().unwrap_or(&method.name);
            self.login_advice = format!(" It suggests: {}.", text::clip(advice, 200));
        }

        let mut params = json!({"cwd": self.folder, "mcpServers": []});
        let Some(session_id) = &self.session_id else {
            return Ok(Request { step: Step::NewSession, method: "session/new", params });
        };
        params["sessionId"] = json!(session_id);
        let capabilities = agent.agent_capabilities.unwrap_or_default();
        let method = if capabilities.session_capabilities.is_some_and(|can| can.resume.is_some()) {
            "session/resume"
        } else if capabilities.load_session == Some(true) {
            "session/load"
        } else {
            return Err(Failure::of_call(
                "it can't resume a conversation, as it has neither `session/resume` nor \
                `session/load`. Spawn it again without `resume`",
            ));
        };
        Ok(Request { step: Step::ReopenSession, method, params })
    }

    /// Keeps OpenCode from sending the prompt to a model that nobody chose.
    fn keep_to_usual_model(&mut self, opened: &SessionOpened) -> Result<(), Failure> {
        if !self.is_opencode || self.model.is_some() {
            return Ok(());
        }
        let option = opened.config_options.iter().flatten().find(|option| option.id == "model");
        let current = option.and_then(|option| option.current_value.as_ref()?.as_str());
        match (self.usual_model.take(), current) {
            (Some(usual), Some(current)) if usual != current => self.model = Some(usual),
            (None, Some(current)) if current.starts_with(HOSTED_MODELS) => {
                return Err(Failure::of_call(format!(
                    "no model is chosen, so it would send the prompt to the hosted `{}`. Pass \
                    `model`, or set `model` in OpenCode's settings",
                    quote(current)
                )));
            }
            _ => {}
        }
        Ok(())
    }

    /// The mode comes first, since it may bring a model of its own.
    fn queue_selections(&mut self, opened: &SessionOpened) -> Result<(), Failure> {
        let selections = [
            ("mode", &self.mode, opened.modes.is_some(), "session/set_mode", "modeId"),
            ("model", &self.model, opened.models.is_some(), "session/set_model", "modelId"),
        ];
        for (category, value, has_older_method, older_method, older_field) in selections {
            let Some(value) = value else { continue };
            let what = format!("the {category} `{}`", quote(value));
            let mut options = opened.config_options.iter().flatten();
            let option =
                options.find(|option| option.category.as_ref().unwrap_or(&option.id) == category);
            let (method, mut params) = match option {
                Some(option) => {
                    ("session/set_config_option", json!({"configId": option.id, "value": value}))
                }
                None if has_older_method => (older_method, json!({older_field: value})),
                None => return Err(Failure::of_call(format!("it has no way to choose {what}"))),
            };
            params["sessionId"] = json!(self.session_id);
            self.next_requests.push_back(Request { step: Step::Select(what), method, params });
        }
        Ok(())
    }

    fn prompt_request(&mut self) -> Request {
        let prompt = std::mem::take(&mut self.prompt);
        let params =
            json!({"sessionId": self.session_id, "prompt": [{"type": "text", "text": prompt}]});
        Request { step: Step::Prompt, method: "session/prompt", params }
    }
}

impl Failure {
    pub fn of_runner(cause: impl Into<String>) -> Self {
        Self { cause: cause.into(), is_runner_healthy: false }
    }

    pub fn of_call(cause: impl Into<String>) -> Self {
        Self { cause: cause.into(), is_runner_healthy: true }
    }

    pub fn unreadable(step: &Step) -> Self {
        Self::of_runner(format!("its reply isn't valid ACP; it was {}", step.activity()))
    }
}

impl Step {
    /// What the agent is doing while this request waits.
    pub fn activity(&self) -> String {
        match self {
            Self::Initialize => "starting".to_owned(),
            Self::NewSession => "opening a conversation".to_owned(),
            Self::ReopenSession => "resuming the conversation".to_owned(),
            Self::Select(what) => format!("choosing {what}"),
            Self::Prompt => "working on the prompt".to_owned(),
        }
    }
}
