//! Everything that one server keeps between calls. Each handler gets only its part.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use super::context::{ReadContext, ServerInfo, ToolInfo};
use super::reply_cache::ReplyCache;
use crate::audit::Log;
use crate::catalog::{Catalog, Worker};
use crate::gates::Trust;
use crate::platform::clock::Clock;
use crate::platform::env::Environment;
use crate::platform::poll::Poller;
use crate::platform::random::Random;
use crate::project::Project;
use crate::settings::{Settings, SkillRules};
use crate::spawn::{SpawnContext, Spawner};

/// What a server is given from outside, besides its project.
pub struct Setup {
    pub environment: Environment,
    pub trust: Trust,
    /// How the audit log says that calls arrive.
    pub transport: &'static str,
    /// The MCP revisions that the server speaks, newest first.
    pub protocol_versions: Vec<&'static str>,
    pub random: Random,
    pub clock: Clock,
}

pub struct ServerState {
    pub project: Rc<Project>,
    pub settings: Arc<Settings>,
    pub environment: Environment,
    /// As the worker last handed it over.
    pub catalog: Catalog,
    pub catalog_worker: Worker,
    pub log: Log,
    pub spawner: Spawner,
    random: Random,
    pub poller: Poller,
    pub clock: Clock,
    server: ServerInfo,
    skill_replies: RefCell<ReplyCache>,
}

impl ServerState {
    pub fn new(
        project: Rc<Project>,
        settings: Arc<Settings>,
        setup: Setup,
        tools: Vec<ToolInfo>,
    ) -> Self {
        let mut log =
            Log::new(project.log_dir(), project.root.as_deref(), setup.transport, setup.random);
        log.retention = settings.audit_retention();
        // A catalog for remote callers knows no home folder, and so has no personal skills.
        let home = project.home.clone().filter(|_| setup.trust != Trust::Nobody);
        let (scanned, poller) = (Project { home, ..Project::clone(&project) }, Poller::default());
        Self {
            catalog: Catalog::new(&scanned, &settings),
            catalog_worker: Worker::new(&scanned, &settings, poller.clone(), setup.clock),
            project,
            settings,
            environment: setup.environment,
            log,
            spawner: Spawner::new(setup.random),
            random: setup.random,
            poller,
            clock: setup.clock,
            server: ServerInfo {
                trust: setup.trust,
                protocol_versions: setup.protocol_versions,
                tools,
            },
            skill_replies: RefCell::default(),
        }
    }

    pub fn use_settings(&mut self, settings: Arc<Settings>) {
        self.catalog_worker.use_settings(&settings);
        self.skill_replies.get_mut().clear();
        self.log.retention = settings.audit_retention();
        self.settings = settings;
    }

    /// Drops every spawn of this process. What they leave behind is as after a crash.
    pub fn reset_spawner(&mut self) {
        self.spawner = Spawner::new(self.random);
    }

    /// What a read handler gets, for a client with `rules`.
    pub fn for_reading<'a>(&'a self, rules: Option<&'a Arc<SkillRules>>) -> ReadContext<'a> {
        ReadContext {
            project: &self.project,
            settings: &self.settings,
            environment: &self.environment,
            server: &self.server,
            catalog: self.catalog.view().under_rules(rules),
            skill_replies: &self.skill_replies,
            clock: self.clock,
        }
    }

    /// Whether the server runs with `--remote`.
    pub fn is_remote(&self) -> bool {
        self.server.trust != Trust::Launcher
    }

    /// The spawner, and what it works with.
    pub fn for_spawning(&mut self) -> (&mut Spawner, SpawnContext<'_>) {
        let is_remote = self.server.trust == Trust::Nobody;
        let Self { project, settings, environment, catalog, log, spawner, poller, clock, .. } =
            self;
        (
            spawner,
            SpawnContext {
                project,
                settings,
                environment,
                catalog,
                poller,
                clock: *clock,
                log,
                is_remote,
            },
        )
    }
}
