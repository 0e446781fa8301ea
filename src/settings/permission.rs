//! The entries that a client's `handlers` list can hold: one for each of the seven handlers.

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Permission {
    ListSkills,
    GetSkill,
    ListAgents,
    ListPitfalls,
    GetAuditLog,
    Capabilities,
    SpawnAgent,
}

impl Permission {
    pub const ALL: [Self; 7] = [
        Self::ListSkills,
        Self::GetSkill,
        Self::ListAgents,
        Self::ListPitfalls,
        Self::GetAuditLog,
        Self::Capabilities,
        Self::SpawnAgent,
    ];

    /// The name of the permission, which is also that of its handler.
    pub const fn name(self) -> &'static str {
        match self {
            Self::ListSkills => "list_skills",
            Self::GetSkill => "get_skill",
            Self::ListAgents => "list_agents",
            Self::ListPitfalls => "list_pitfalls",
            Self::GetAuditLog => "get_audit_log",
            Self::Capabilities => "server.capabilities",
            Self::SpawnAgent => "spawn_agent",
        }
    }

    /// Also takes `server_capabilities`, the spelling for hosts that reject a dot in a tool's name.
    pub fn parse(name: &str) -> Option<Self> {
        if name == "server_capabilities" {
            return Some(Self::Capabilities);
        }
        Self::ALL.into_iter().find(|permission| permission.name() == name)
    }
}
