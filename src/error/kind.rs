//! Every kind of error that a caller can get, with its name on the wire, its class and its retry.

use std::fmt;
use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    InvalidParams,
    SkillNotFound,
    SpawnNotFound,
    ResourceNotFound,
    NotIdentified,
    TimestampSkew,
    NotPermitted,
    PathEscape,
    SkillModified,
    SettingsInvalid,
    ForeignOrigin,
    NotApproved,
    SpawnDepth,
    RunnerNotConfigured,
    EditsNotAllowed,
    NotResumable,
    WorktreeUnavailable,
    PlanUnknown,
    GovernanceBlock,
    GovernanceUnavailable,
    BreakerOpen,
    TooManySpawns,
    TooManyRounds,
    OverSpawnBudget,
    OverPlanBudget,
    OverProjectBudget,
    OverDayBudget,
    OverMonthBudget,
    RateLimit,
    Internal,
    AuditUnavailable,
    BridgeUnreachable,
    BridgeStopping,
    ServerEnded,
    Cancelled,
    NoncesUnavailable,
    ReplyUnverified,
}

/// A group of kinds that share a JSON-RPC error code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorClass {
    Invalid,
    NotFound,
    Refused,
    TooFast,
    Internal,
}

/// Whether making the same call again can help.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Retry {
    Never,
    AfterChange,
    /// With the time to wait, where that is known.
    AfterWait(Option<Duration>),
}

impl ErrorKind {
    /// The stable code that callers and the audit log see.
    pub fn name(self) -> &'static str {
        match self {
            Self::InvalidParams => "invalid_params",
            Self::SkillNotFound => "skill_not_found",
            Self::SpawnNotFound => "spawn_not_found",
            Self::ResourceNotFound => "resource_not_found",
            Self::NotIdentified => "auth_hmac_invalid",
            Self::TimestampSkew => "timestamp_skew",
            Self::NotPermitted => "acl_missing_handler",
            Self::PathEscape => "path_escape",
            Self::SkillModified => "skill_modified",
            Self::SettingsInvalid => "settings_invalid",
            Self::ForeignOrigin => "cors_default_deny",
            Self::NotApproved => "not_approved",
            Self::SpawnDepth => "spawn_depth",
            Self::RunnerNotConfigured => "runner_not_configured",
            Self::EditsNotAllowed => "edits_not_allowed",
            Self::NotResumable => "not_resumable",
            Self::WorktreeUnavailable => "worktree_unavailable",
            Self::PlanUnknown => "plan_id_unknown",
            Self::GovernanceBlock => "governance_block",
            Self::GovernanceUnavailable => "governance_unavailable",
            Self::BreakerOpen => "breaker_open",
            Self::TooManySpawns => "too_many_spawns",
            Self::TooManyRounds => "debate_max_rounds",
            Self::OverSpawnBudget => "budget_hard_stop_per_spawn",
            Self::OverPlanBudget => "budget_hard_stop_per_plan_5min",
            Self::OverProjectBudget => "budget_hard_stop_per_project",
            Self::OverDayBudget => "budget_hard_stop_per_day",
            Self::OverMonthBudget => "budget_hard_stop_per_month",
            Self::RateLimit => "rate_limit",
            Self::Internal => "internal_error",
            Self::AuditUnavailable => "audit_unavailable",
            Self::BridgeUnreachable => "bridge_unreachable",
            Self::BridgeStopping => "bridge_stopping",
            Self::ServerEnded => "server_ended",
            Self::Cancelled => "cancelled",
            Self::NoncesUnavailable => "nonces_unavailable",
            Self::ReplyUnverified => "reply_unverified",
        }
    }

    pub fn class(self) -> ErrorClass {
        match self {
            Self::InvalidParams => ErrorClass::Invalid,
            Self::SkillNotFound | Self::SpawnNotFound | Self::ResourceNotFound => {
                ErrorClass::NotFound
            }
            Self::NotIdentified
            | Self::TimestampSkew
            | Self::NotPermitted
            | Self::PathEscape
            | Self::SkillModified
            | Self::SettingsInvalid
            | Self::ForeignOrigin
            | Self::NotApproved
            | Self::SpawnDepth
            | Self::RunnerNotConfigured
            | Self::EditsNotAllowed
            | Self::NotResumable
            | Self::WorktreeUnavailable
            | Self::PlanUnknown
            | Self::GovernanceBlock
            | Self::GovernanceUnavailable
            | Self::BreakerOpen
            | Self::TooManySpawns
            | Self::TooManyRounds
            | Self::OverSpawnBudget
            | Self::OverPlanBudget
            | Self::OverProjectBudget
            | Self::OverDayBudget
            | Self::OverMonthBudget => ErrorClass::Refused,
            Self::RateLimit => ErrorClass::TooFast,
            Self::Internal
            | Self::AuditUnavailable
            | Self::BridgeUnreachable
            | Self::BridgeStopping
            | Self::ServerEnded
            | Self::Cancelled
            | Self::NoncesUnavailable
            | Self::ReplyUnverified => ErrorClass::Internal,
        }
    }

    /// The advice that goes with this kind, unless the place that raises it knows better.
    pub fn usual_retry(self) -> Retry {
        match self {
            Self::PathEscape | Self::SpawnNotFound | Self::SpawnDepth | Self::TooManyRounds => {
                Retry::Never
            }
            Self::RateLimit
            | Self::BreakerOpen
            | Self::TooManySpawns
            | Self::BridgeStopping
            | Self::ServerEnded => Retry::AfterWait(None),
            _ => Retry::AfterChange,
        }
    }
}

impl fmt::Display for ErrorKind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name())
    }
}

impl Retry {
    pub fn name(self) -> &'static str {
        match self {
            Self::Never => "never",
            Self::AfterChange => "after_change",
            Self::AfterWait(_) => "after_wait",
        }
    }
}
