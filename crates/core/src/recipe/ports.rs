//! The TCP ports that a job is given, and the variables that tell it of them.

use std::collections::BTreeMap;

use super::{Environment, Recipe};
use crate::{Condition, ErrorKind, Result};

/// A job's own port, and those of the jobs that it works with.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Ports {
    /// The job's own, which it finds in `PORT`.
    pub own: Option<u16>,
    /// The others, each with its job's name, by the name of the variable.
    named: BTreeMap<String, (String, u16)>,
}

impl Ports {
    /// Gives the port of the job with this name as `NAME_PORT`, unless that stands for another job.
    pub fn add(&mut self, name: &str, port: u16) -> Result<()> {
        let capital =
            |c: char| if c.is_ascii_alphanumeric() { c.to_ascii_uppercase() } else { '_' };
        let variable: String = name.chars().map(capital).chain("_PORT".chars()).collect();
        match self.named.insert(variable.clone(), (name.into(), port)) {
            Some((other, _)) if other != name => Err(ErrorKind::InvalidArgument.error(format!(
                "the ports of {other:?} and {name:?} would both be given as {variable}: rename one of these jobs"
            ))),
            _ => Ok(()),
        }
    }

    pub(super) fn variables(&self) -> Environment {
        let named = self.named.iter().map(|(variable, (_, port))| (variable.as_str(), *port));
        let all = named.chain(self.own.map(|port| ("PORT", port)));
        all.map(|(name, port)| (name.into(), port.to_string().into())).collect()
    }
}

impl Recipe {
    /// The same job with these ports. Without a condition, it is ready when it listens on its own.
    pub fn with_ports(mut self, ports: Ports) -> Self {
        if let Some(port) = ports.own.filter(|_| self.spec.ready.is_empty()) {
            // A restart by hand may get another port, so it must not inherit this condition.
            self.asked.get_or_insert_with(|| Box::new(self.spec.clone()));
            self.spec.ready = Condition::port(port);
        }
        self.ports = ports;
        // A secret of its file may have a port in it.
        match self.env_file.take_if(|file| file.has_references()) {
            Some(file) => self.with_env_file(Some(file)),
            None => self,
        }
    }
}
