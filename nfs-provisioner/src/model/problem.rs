//! Why a claim does not get what it asks for, and the Event reason that says so.

use common::{cluster::events::Note, values::text::quote};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reason {
    Unreadable,
    Impossible,
    Unsafe,
    Unsupported,
    WrongClass,
    NotGranted,
    WouldNotBeGranted,
    OptionConflict,
    TooManyReleased,
    Unavailable,
    ReclaimRefused,
    HandOverRefused,
    BoundElsewhere,
    ExportChanged,
    Misspelt,
    NoExport,
    InvalidClass,
    FixedByClass,
    GrantWithdrawn,
    Shared,
}

impl Reason {
    pub fn because(self, message: impl Into<String>) -> Note {
        let reason = match self {
            Self::Unreadable => "ParsePVFailed",
            Self::Impossible => "CreatePVFailed",
            Self::Unsafe => "UnsafeValue",
            Self::Unsupported => "UnsupportedClaim",
            Self::WrongClass => "WrongStorageClass",
            Self::NotGranted => "ExportNotGranted",
            Self::WouldNotBeGranted => "ExportWouldBeRefused",
            Self::OptionConflict => "MountOptionConflict",
            Self::TooManyReleased => "TooManyReleasedVolumes",
            Self::Unavailable => "VolumeUnavailable",
            Self::ReclaimRefused => "ReclaimRefused",
            Self::HandOverRefused => "HandOverRefused",
            Self::BoundElsewhere => "BoundElsewhere",
            Self::ExportChanged => "ExportChanged",
            Self::Misspelt => "UnknownAnnotation",
            Self::NoExport => "NoExportNamed",
            Self::InvalidClass => "InvalidStorageClass",
            Self::FixedByClass => "FixedByStorageClass",
            Self::GrantWithdrawn => "GrantWithdrawn",
            Self::Shared => "ExportShared",
        };
        Note::warning(reason, message)
    }

    /// Names the annotation and its value, then says what is wrong and what to do.
    pub fn about(self, annotation: &str, value: &str, advice: &str) -> Note {
        self.because(format!("{annotation}: {} {advice}", quote(value)))
    }
}

/// What a parser finds wrong with a value, in words that follow the value.
#[derive(Debug, PartialEq)]
pub struct Flaw(pub Reason, pub String);

impl Flaw {
    pub fn new(reason: Reason, advice: impl Into<String>) -> Self {
        Self(reason, advice.into())
    }

    pub fn of(self, annotation: &str, value: &str) -> Note {
        self.0.about(annotation, value, &self.1)
    }
}

/// One problem as the claim's annotation shows it.
pub fn line(problem: &Note) -> String {
    format!("{}: {}", problem.reason, problem.message)
}
