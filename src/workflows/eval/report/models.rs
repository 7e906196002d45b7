//! What each model of a version that makes several tries contributed, and what it cost. Pure.

use serde::{Deserialize, Serialize};

use super::is_resolved;
use crate::{base::Usd, workflows::eval::LedgerRow};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Escalation {
    /// In the order in which they are called.
    pub models: Vec<ModelPart>,
    /// For choosing. With the models' costs, it makes up the attempts'.
    pub judge_cost_usd: Usd,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ModelPart {
    pub model: String,
    pub tries: usize,
    pub chosen: usize,
    /// Of those chosen.
    pub resolved: usize,
    pub steps: usize,
    pub tokens: u64,
    pub cost_usd: Usd,
}

impl Escalation {
    pub(super) fn of(rows: &[LedgerRow]) -> Option<Self> {
        let Self { mut models, mut judge_cost_usd } = Self::default();
        for row in rows {
            let Some(choice) = row.attempt.as_ref().and_then(|facts| facts.choice.as_ref()) else { continue };
            judge_cost_usd = judge_cost_usd + choice.judge_cost_usd;
            for (number, one) in (1..).zip(&choice.tries) {
                let place = models.iter().position(|part| part.model == one.model).unwrap_or_else(|| {
                    models.push(ModelPart { model: one.model.clone(), ..ModelPart::default() });
                    models.len() - 1
                });
                let (part, is_chosen) = (&mut models[place], number == choice.chosen);
                part.tries += 1;
                part.chosen += usize::from(is_chosen);
                part.resolved += usize::from(is_chosen && is_resolved(row));
                part.steps += one.steps;
                part.tokens = part.tokens.saturating_add(one.tokens.total());
                part.cost_usd = part.cost_usd + one.cost_usd;
            }
        }
        (!models.is_empty()).then_some(Self { models, judge_cost_usd })
    }
}
