//! Why a claim does not get what it asks for, and the Event reason that says so.

use common::{cluster::events::Note, values::text::quote};
use strum::IntoStaticStr;

/// Each has the name that its Events show.
#[derive(Clone, Copy, Debug, IntoStaticStr, PartialEq)]
pub enum Reason {
    ParsePVFailed,
    CreatePVFailed,
    UnsafeValue,
    UnsupportedClaim,
    WrongStorageClass,
    ExportNotGranted,
    ExportWouldBeRefused,
    MountOptionConflict,
    TooManyReleasedVolumes,
    VolumeUnavailable,
    ReclaimRefused,
    HandOverRefused,
    BoundElsewhere,
    ExportChanged,
    UnknownAnnotation,
    NoExportNamed,
    InvalidStorageClass,
    FixedByStorageClass,
    GrantWithdrawn,
    ExportShared,
}

impl Reason {
    pub fn because(self, message: impl Into<String>) -> Note {
        Note::warning(self.into(), message)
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
