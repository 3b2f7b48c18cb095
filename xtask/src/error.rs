//! Errors are only ever printed.

pub type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

pub fn unknown(kind: &str, name: &str, known: &[&str]) -> Box<dyn std::error::Error> {
    format!("unknown {kind} `{name}`; choose one of {}", known.join(", ")).into()
}
