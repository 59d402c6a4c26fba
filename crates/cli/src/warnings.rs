//! Passes on what the engine warns of, such as a migration's progress, in a program that has no log.

use std::fmt::{self, Write};

use tracing::{Event, Level, Subscriber, field::Field};
use tracing_subscriber::{Layer, filter::Targets, layer::Context, prelude::*};

/// A warning or an error that the engine has logged.
pub struct Warning {
    /// Whether it was logged as an error.
    pub is_error: bool,
    /// The message, and then its fields.
    pub text: String,
}

/// From now on, calls `report` with each of sessiondb's warnings, on the thread that logs it. Only the
/// first call in a process has an effect.
pub fn report_warnings(report: fn(Warning)) {
    let ours = Targets::new().with_target("sessiondb", Level::WARN);
    let _ = tracing_subscriber::registry().with(ours).with(Reporter(report)).try_init();
}

struct Reporter(fn(Warning));

impl<S: Subscriber> Layer<S> for Reporter {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let (mut message, mut fields) = (String::new(), String::new());
        event.record(&mut |field: &Field, value: &dyn fmt::Debug| {
            let _ = match field.name() {
                "message" => write!(message, "{value:?}"),
                name => write!(fields, " ({name}: {value:?})"),
            };
        });
        let is_error = *event.metadata().level() == Level::ERROR;
        self.0(Warning { is_error, text: message + &fields });
    }
}
