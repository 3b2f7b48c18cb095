//! A stock join that says in `EXPLAIN` why it was not replaced.

use datafusion::common::{DataFusionError, Result};

use crate::proxy::{Addition, Proxy};
use crate::stock::Plan;

#[derive(Clone, Debug)]
pub struct LeftAlone(String);

impl LeftAlone {
    pub fn because(reason: &str, join: Plan) -> Plan {
        Proxy::of(join, Self(reason.to_owned()))
    }

    pub fn refused(refusal: &DataFusionError, join: Plan) -> Plan {
        Self::because(&refusal.message(), join)
    }
}

impl Addition for LeftAlone {
    fn renew(&self, join: Plan) -> Result<Plan> {
        Ok(Proxy::of(join, self.clone()))
    }

    fn remark(&self) -> Option<(&str, &str)> {
        Some(("not_spilling", &self.0))
    }
}
