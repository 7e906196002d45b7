//! Money is reserved before each model call and settled after it. A crash in between leaves the worst case
//! counted, so a cap holds whatever happens.

use std::ops::RangeInclusive;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{Store, Transaction};
use crate::base::Usd;

/// A limit on what is spent under one name.
#[derive(Clone, Debug)]
pub struct Cap {
    name: String,
    /// Whether it begins anew with each day of UTC.
    pub is_daily: bool,
    pub limit: Usd,
    /// How to speak of it, as in "today's budget".
    pub title: &'static str,
}

impl Cap {
    pub fn named(name: String, limit: Usd, title: &'static str) -> Self {
        Self { name, is_daily: false, limit, title }
    }

    pub fn daily(limit: Usd) -> Self {
        Self { name: "all".into(), is_daily: true, limit, title: "today's budget" }
    }

    pub fn daily_for(repository: i64, limit: Usd) -> Self {
        Self {
            name: format!("repository {repository}"),
            title: "this repository's budget for today",
            ..Self::daily(limit)
        }
    }

    pub fn daily_for_experiments(limit: Usd) -> Self {
        Self { name: "experiments".into(), title: "today's budget for experiments", ..Self::daily(limit) }
    }

    fn scope(&self) -> String {
        match self.is_daily {
            true => format!("{} on {}", self.name, jiff::Timestamp::now().strftime("%F")),
            false => self.name.clone(),
        }
    }
}

impl Store {
    /// With what is reserved for calls that are under way.
    pub async fn spent(&self, cap: &Cap) -> Result<Usd> {
        let spent = sqlx::query_scalar("SELECT micro_usd FROM spending WHERE scope = $1").bind(cap.scope());
        Ok(Usd { micros: spent.fetch_optional(&self.reader).await?.unwrap_or(0) })
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reservation {
    pub amount: Usd,
    scopes: Vec<String>,
}

impl Transaction {
    /// Reserves as much of `wanted` as every cap allows, or returns the cap that cannot cover its least.
    ///
    /// Callers list caps from the narrowest to the widest, so that rows are always locked in one order.
    pub async fn reserve(&mut self, caps: &[Cap], wanted: RangeInclusive<Usd>) -> Result<Result<Reservation, Cap>> {
        let (least, most) = wanted.into_inner();
        let mut reservation = Reservation { amount: most, scopes: vec![] };
        for cap in caps {
            let scope = cap.scope();
            let spent_before = self.add_spending(&scope, reservation.amount).await? - reservation.amount;
            reservation.scopes.push(scope);
            let left = (cap.limit - spent_before).max(Usd::ZERO);
            if left < least {
                self.settle(&reservation, Usd::ZERO).await?;
                return Ok(Err(cap.clone()));
            }
            if left < reservation.amount {
                self.settle(&reservation, left).await?;
                reservation.amount = left;
            }
        }
        Ok(Ok(reservation))
    }

    pub async fn spent(&mut self, cap: &Cap) -> Result<Usd> {
        self.add_spending(&cap.scope(), Usd::ZERO).await
    }

    pub async fn settle(&mut self, reservation: &Reservation, cost: Usd) -> Result<()> {
        for scope in &reservation.scopes {
            self.add_spending(scope, cost - reservation.amount).await?;
        }
        Ok(())
    }

    /// Settles at what has been spent under `cap` and not yet been settled so, whoever spent it and however often asked.
    pub async fn settle_for(&mut self, reservation: &Reservation, cap: &Cap) -> Result<()> {
        let (spent, scope) = (self.spent(cap).await?, format!("settled for {}", cap.scope()));
        let cost = spent - self.add_spending(&scope, Usd::ZERO).await?;
        self.add_spending(&scope, cost).await?;
        self.settle(reservation, cost).await
    }

    async fn add_spending(&mut self, scope: &str, amount: Usd) -> Result<Usd> {
        let add = sqlx::query_scalar(
            "INSERT INTO spending (scope, micro_usd) VALUES ($1, $2)
            ON CONFLICT (scope) DO UPDATE SET micro_usd = spending.micro_usd + excluded.micro_usd RETURNING micro_usd",
        );
        Ok(Usd { micros: add.bind(scope).bind(amount.micros).fetch_one(&mut *self.sql).await? })
    }
}
