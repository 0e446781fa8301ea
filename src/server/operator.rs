//! The spawns of a project as its operator reaches them: finding one, describing it, and ending it.

use std::rc::Rc;
use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;

use super::event_loop::{Step, run_until_idle};
use crate::audit::{Attribution, ClientNames};
use crate::error::Failure;
use crate::handlers::{ServerState, Setup};
use crate::platform::clock::Moment;
use crate::platform::signals::Signals;
use crate::project::Project;
use crate::settings::{Permission, Settings};
use crate::spawn::{
    CostSource, Phase, SpawnHandle, SpawnRecord, SpawnState, SpawnStatus, SpawnStore,
};
use crate::util::text::quote;

pub struct Operator {
    state: ServerState,
    client_names: ClientNames,
}

/// A spawn as the commands print it. The fields that `get_spawn` has mean the same here.
#[derive(Serialize)]
pub struct SpawnRow {
    pub spawn_id: String,
    pub description: String,
    pub state: SpawnState,
    pub summary: String,
    pub client: String,
    /// When it started if it is running, and otherwise when it ended.
    pub time: String,
    pub duration_ms: u64,
    pub plan_id: String,
    pub cost_usd: f64,
    pub cost_source: CostSource,
    pub input_tokens: u64,
    pub output_tokens: u64,
    pub denied_tools: Vec<String>,
    pub branch: String,
    pub changed_files: Vec<String>,
    pub warnings: Vec<String>,
}

impl Operator {
    /// Broken settings don't stop it: a spawn must be stoppable whatever has happened to them.
    pub fn new(project: Project, setup: Setup) -> Self {
        let project = Rc::new(project);
        let settings = Arc::new(Settings::load(&project, Moment::now()));
        let client_names = ClientNames::new(&settings);
        let state = ServerState::new(project, settings, setup);
        Self { state, client_names }
    }

    pub fn store(&self) -> SpawnStore<'_> {
        SpawnStore::of_project(&self.state.project)
    }

    /// The spawn whose id is `wanted`, or the only one whose id starts so.
    pub fn find(&self, wanted: &str) -> Result<SpawnRecord, Failure> {
        let mut ids = self.store().ids();
        ids.retain(|id| !wanted.is_empty() && id.starts_with(wanted));
        let name = quote(wanted);
        let record = match ids.as_slice() {
            [id] => self.store().load_for_caller(id, Moment::now()).ok_or_else(|| {
                format!("the record of spawn {id} is damaged or from a later version")
            }),
            [] => Err(format!("there is no spawn `{name}`; `skillgate spawns list` shows the ids")),
            _ => Err(format!("the ids of {} spawns start with `{name}`", ids.len())),
        };
        Ok(record?)
    }

    pub fn row(&self, record: &SpawnRecord) -> SpawnRow {
        let time_ms = if record.state == SpawnState::Running {
            Moment::now().unix_ms.saturating_sub_unsigned(record.duration_ms)
        } else {
            self.store().saved_at_ms(&record.spawn_id).unwrap_or_default()
        };
        SpawnRow {
            spawn_id: record.spawn_id.clone(),
            description: record.description.clone(),
            state: record.state,
            summary: record.summary.clone(),
            client: self.client_names.name_of(&record.client).to_owned(),
            time: format!("{:.0}", Timestamp::from_millisecond(time_ms).unwrap_or_default()),
            duration_ms: record.duration_ms,
            plan_id: record.plan_id.clone(),
            cost_usd: record.cost.amount.usd(),
            cost_source: record.cost.source,
            input_tokens: record.cost.input_tokens,
            output_tokens: record.cost.output_tokens,
            denied_tools: record.denied_tools.clone(),
            branch: record.branch.clone().unwrap_or_default(),
            changed_files: record.changed_files.clone(),
            warnings: record.warnings.clone(),
        }
    }

    /// Commits the work and removes the temporary files that dead processes have left.
    pub fn clean_up(&mut self) -> Result<(), Failure> {
        let spawner = &mut self.state.spawner;
        spawner.clean_up();
        if spawner.is_busy() {
            self.wait(None)?;
        }
        Ok(())
    }

    /// Asks for the end of a spawn, and returns its record once it has ended or the wait is over.
    pub fn cancel(&mut self, spawn_id: &str) -> Result<SpawnRecord, Failure> {
        let operator = Attribution {
            handler: Permission::SpawnAgent.name(),
            method: Some("spawns cancel"),
            ..Attribution::default()
        };
        let spawner = &mut self.state.spawner;
        let handle = spawner.cancel(spawn_id, &operator);
        let ended = self.wait(Some(handle.map_err(|error| error.hint.to_string())?))?;
        ended.map_or_else(|| self.find(spawn_id), Ok)
    }

    /// Runs the spawner until it is idle. Returns the record that `handle` gave, if it gave one.
    fn wait(&mut self, mut handle: Option<SpawnHandle>) -> Result<Option<SpawnRecord>, Failure> {
        let (poller, mut ended) = (self.state.poller.clone(), Ok(None));
        poller.wake_now();
        run_until_idle(&Signals::install()?, &poller, |step| {
            let spawner = &mut self.state.spawner;
            match step {
                Step::Advance => spawner.advance(),
                Step::Stop => handle = None,
            }
            match handle.as_mut().map(|handle| handle.poll(Phase::Serving)) {
                Some(Ok(SpawnStatus::Done(record))) => (handle, ended) = (None, Ok(Some(*record))),
                Some(Err(error)) => (handle, ended) = (None, Err(error.hint.to_string())),
                _ => {}
            }
            handle.is_some() || spawner.is_busy()
        })?;
        Ok(ended?)
    }
}
