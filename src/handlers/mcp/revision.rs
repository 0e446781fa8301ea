//! The revisions of MCP that this server speaks.

/// Oldest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Revision {
    November2024,
    March2025,
    June2025,
    November2025,
    /// The first without a handshake.
    July2026,
}

impl Revision {
    pub const NEWEST: Self = Self::July2026;
    /// For a handshake in an unknown revision, and for a client that names none.
    pub const NEWEST_WITH_HANDSHAKE: Self = Self::November2025;
    const ALL: [Self; 5] =
        [Self::July2026, Self::November2025, Self::June2025, Self::March2025, Self::November2024];

    pub fn parse(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|revision| revision.name() == name)
    }

    /// The answer to a handshake that asks for `wanted`.
    pub fn negotiate(wanted: Option<&str>) -> Self {
        match wanted.and_then(Self::parse) {
            Some(revision) if !revision.is_stateless() => revision,
            _ => Self::NEWEST_WITH_HANDSHAKE,
        }
    }

    /// Newest first.
    pub fn names() -> [&'static str; 5] {
        Self::ALL.map(Self::name)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::November2024 => "2024-11-05",
            Self::March2025 => "2025-03-26",
            Self::June2025 => "2025-06-18",
            Self::November2025 => "2025-11-25",
            Self::July2026 => "2026-07-28",
        }
    }

    pub fn is_stateless(self) -> bool {
        self > Self::NEWEST_WITH_HANDSHAKE
    }
}
