//! Every handler's name, ACL entry, rate class, schemas and nature. Lists derive from this.

use super::{
    Operation, capabilities, get_audit_log, get_skill, list_agents, list_pitfalls, list_skills,
    spawn_agent,
};
use crate::gates::Terms;
use crate::gates::acl::Permissions;
use crate::gates::rate_limit::RateClass;
use crate::gates::schema::schema;
use crate::settings::Permission;

pub struct Handler {
    pub operation: Operation,
    pub title: &'static str,
    /// Written for a model.
    pub description: &'static str,
    pub output_schema: &'static str,
    /// Whether it changes nothing, so that calling it again is harmless.
    pub is_idempotent: bool,
    /// Whether its result can come after those of later calls.
    pub may_wait: bool,
}

/// In the order of `tools/list`. `get_spawn` is the second face of the `spawn_agent` handler.
pub static HANDLERS: [Handler; 8] = [
    Handler {
        operation: Operation {
            terms: Terms {
                name: "list_skills",
                permissions: &["list_skills"],
                is_public: false,
                class: RateClass::Readonly,
                schema: schema!("schemas/tools/list_skills.input.json"),
                subjects: &[],
            },
            run: list_skills::run,
        },
        title: "Find skills",
        description: "Find this project's skills: its written know-how for kinds of task. Before \
            you start a task, pass it in plain words as `query` with a small `limit`, then read the \
            best match with get_skill. Without `query` it lists them all.",
        output_schema: include_str!("../../schemas/tools/list_skills.output.json"),
        is_idempotent: true,
        may_wait: false,
    },
    Handler {
        operation: Operation {
            terms: Terms {
                name: "get_skill",
                permissions: &["get_skill"],
                is_public: false,
                class: RateClass::Readonly,
                schema: schema!("schemas/tools/get_skill.input.json"),
                subjects: &[("slug", "skill"), ("file", "file")],
            },
            run: get_skill::run,
        },
        title: "Read a skill",
        description: "Read a skill's instructions, or with `file` one of the supporting files that \
            it lists. A long file comes in pages: pass `next_offset` back as `offset` until it is 0.",
        output_schema: include_str!("../../schemas/tools/get_skill.output.json"),
        is_idempotent: true,
        may_wait: false,
    },
    Handler {
        operation: Operation {
            terms: Terms {
                name: "list_agents",
                permissions: &["list_agents"],
                is_public: false,
                class: RateClass::Readonly,
                schema: schema!("schemas/tools/list_agents.input.json"),
                subjects: &[],
            },
            run: list_agents::run,
        },
        title: "Find agents",
        description: "List this project's roles, subagents and personas with the skills that each \
            uses, and the cast of personas in force. Pass `query` to find who fits a task.",
        output_schema: include_str!("../../schemas/tools/list_agents.output.json"),
        is_idempotent: true,
        may_wait: false,
    },
    Handler {
        operation: Operation {
            terms: Terms {
                name: "list_pitfalls",
                permissions: &["list_pitfalls"],
                is_public: false,
                class: RateClass::Readonly,
                schema: schema!("schemas/tools/list_pitfalls.input.json"),
                subjects: &[],
            },
            run: list_pitfalls::run,
        },
        title: "Find pitfalls",
        description: "List the mistakes that this project has learned to avoid. Check them before \
            a risky change: pass the change as `query`, and `domain` to add that domain's own.",
        output_schema: include_str!("../../schemas/tools/list_pitfalls.output.json"),
        is_idempotent: true,
        may_wait: false,
    },
    Handler {
        operation: Operation {
            terms: Terms {
                name: "get_audit_log",
                permissions: &["get_audit_log"],
                is_public: false,
                class: RateClass::AuditRead,
                schema: schema!("schemas/tools/get_audit_log.input.json"),
                subjects: &[],
            },
            run: get_audit_log::run,
        },
        title: "Read the audit log",
        description: "Read this project's audit trail, newest first: who called what, what was \
            refused and why, and what agents cost.",
        output_schema: include_str!("../../schemas/tools/get_audit_log.output.json"),
        is_idempotent: true,
        may_wait: false,
    },
    Handler {
        operation: Operation {
            terms: Terms {
                name: "server.capabilities",
                permissions: &["server.capabilities"],
                is_public: true,
                class: RateClass::Readonly,
                schema: schema!("schemas/tools/server_capabilities.input.json"),
                subjects: &[],
            },
            run: capabilities::run,
        },
        title: "Describe the server",
        description: "Show this server's version, the protocol revisions that it speaks and the \
            handlers that you may call.",
        output_schema: include_str!("../../schemas/tools/server_capabilities.output.json"),
        is_idempotent: true,
        may_wait: false,
    },
    Handler {
        operation: Operation {
            terms: Terms {
                name: "spawn_agent",
                permissions: &["spawn_agent"],
                is_public: false,
                class: RateClass::Spawn,
                schema: schema!("schemas/tools/spawn_agent.input.json"),
                subjects: &[("plan_id", "plan_id")],
            },
            run: spawn_agent::run,
        },
        title: "Run an agent",
        description: "Run another agent on a task, under this project's hooks and budget, and get \
            its answer and cost. It spends money, and the agent can change files. To act as an \
            agent from list_agents, pass `agent_name` with `inject_context`. If `state` is \
            `running`, call get_spawn; don't spawn again.",
        output_schema: include_str!("../../schemas/tools/spawn_agent.output.json"),
        is_idempotent: false,
        may_wait: true,
    },
    Handler {
        operation: Operation {
            terms: Terms {
                name: "get_spawn",
                permissions: &["spawn_agent"],
                is_public: false,
                class: RateClass::Readonly,
                schema: schema!("schemas/tools/get_spawn.input.json"),
                subjects: &[("spawn_id", "spawn_id")],
            },
            run: spawn_agent::get,
        },
        title: "Wait for an agent",
        description: "Wait for an agent that spawn_agent reported as `running`, and get its answer \
            and cost. Call again while `state` is `running`.",
        output_schema: include_str!("../../schemas/tools/get_spawn.output.json"),
        is_idempotent: true,
        may_wait: true,
    },
];

/// The handler called `name`, in either spelling.
pub fn find(name: &str) -> Option<&'static Handler> {
    let name = Permission::parse(name).map_or(name, |permission| permission.name());
    HANDLERS.iter().find(|handler| handler.name() == name)
}

impl Handler {
    pub fn name(&self) -> &'static str {
        self.operation.terms.name
    }

    /// The name as a tool. Some hosts reject one with a dot.
    pub fn tool_name(&self) -> String {
        self.name().replace('.', "_")
    }

    /// Whether lists show it. A caller with no identity sees them all, and learns why on calling.
    pub fn is_offered_to(&self, permissions: Option<Permissions>) -> bool {
        permissions.is_none_or(|permissions| permissions.grant(&self.operation.terms).is_some())
    }

    /// Whether an ACL lists it under its own name.
    pub fn has_acl_entry(&self) -> bool {
        self.operation.terms.permissions == [self.name()]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::settings::Permission;

    #[test]
    fn the_settings_know_the_same_handlers() {
        let listed = HANDLERS.iter().filter(|handler| handler.has_acl_entry()).map(Handler::name);
        assert_eq!(listed.collect::<Vec<_>>(), Permission::ALL.map(Permission::name));
    }
}
