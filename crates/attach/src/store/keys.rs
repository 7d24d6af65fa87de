//! Retry keys. Each maps to its task while that exists, and for [`KEY_RETENTION`] after its removal.

use std::time::{Duration, SystemTime};

use exeunt_sys::digest::sha256_of_parts;
use exeunt_sys::time::{Timestamp, uptime};
use serde::{Deserialize, Serialize};

use super::{Spec, Store};
use crate::limits::KEY_RETENTION;
use crate::{Error, Plan, TaskId};

const CLOCK: &str = "clock";

/// Expired keys are looked for at most this often, since that reads every removed task's record.
const SWEEP_INTERVAL: Duration = Duration::from_secs(3600);

/// What is kept of a task that had a key, or may have had one.
#[derive(Debug, Serialize, Deserialize)]
struct Removed {
    /// The digests of its key and of its request. Both are absent if the task was unreadable.
    key: Option<String>,
    request: Option<String>,
    at: Timestamp,
    /// What the [`Clock`] showed.
    age: Duration,
}

impl Removed {
    /// The wall clock can jump, so the retention must have passed on the uptime too.
    fn is_expired(&self, now: SystemTime, age: Duration) -> bool {
        now.duration_since(self.at.into()).is_ok_and(|since| since >= KEY_RETENTION)
            && age.saturating_sub(self.age) >= KEY_RETENTION
    }
}

/// The machine's uptime, summed over its boots. It can miss time, and cannot be set.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
struct Clock {
    age: Duration,
    uptime: Duration,
    /// The age at the last sweep.
    swept: Duration,
}

impl Clock {
    fn at(self, uptime: Duration) -> Self {
        let passed = uptime.checked_sub(self.uptime).unwrap_or(uptime);
        Self { age: self.age.saturating_add(passed), uptime, ..self }
    }
}

impl Spec {
    /// The digest that tells a retry from another use of its key. Stored digests depend on this
    /// encoding.
    fn request(&self) -> Result<String, Error> {
        let Plan {
            executor,
            command,
            options,
            approve,
            tool_budget,
            token_budget,
            allow,
            agent,
            auth,
            mcp,
            login,
        } = &self.plan;
        let plan = (executor, command, options, approve, tool_budget, token_budget);
        let request = (&self.prompt, plan, self.detached, self.continues, self.allowed);
        let encoded = match allow.is_empty() && agent.is_none() && auth.is_none() && mcp.is_empty()
        {
            true => serde_json::to_vec(&request),
            false => serde_json::to_vec(&(request, allow, agent, auth, mcp)),
        };
        let mut encoded = encoded.map_err(Error::internal)?;
        let Self { name, labels, schedule, .. } = self;
        if *login || name.is_some() || !labels.is_empty() || !schedule.is_default() {
            let more = (login, name, labels, schedule);
            serde_json::to_writer(&mut encoded, &more).map_err(Error::internal)?;
        }
        Ok(sha256_of_parts(&[&encoded]))
    }
}

impl Store {
    /// The task that was spawned with the key and the request of `spec`, unless that key is free.
    ///
    /// `exists` is asked about the task that the key names, which may be unpublished.
    pub(crate) fn holder_of_key(
        &self,
        spec: &Spec,
        exists: impl FnOnce(TaskId) -> Result<bool, Error>,
    ) -> Result<Option<TaskId>, Error> {
        let Some(key) = &spec.key else { return Ok(None) };
        let Some(id) = self.keys.read(key)? else { return Ok(None) };
        if exists(id)? {
            match self.task(id) {
                // The first spawn may have crashed before its sync.
                Ok(task) if task.spec.request()? == spec.request()? => {
                    return self.all.sync().map(|()| Some(id));
                }
                Ok(_) => return Err(Error::KeyConflict(id)),
                Err(Error::NotFound(_)) => {}
                Err(error) => return Err(error),
            }
        }
        // A removal writes this first. Without it, the key's spawn never published its task.
        let Some(removed) = self.removed.read::<Removed>(&id.to_string())? else { return Ok(None) };
        if removed.is_expired(SystemTime::now(), self.clock()?.age) {
            return Ok(None);
        }
        match removed.request {
            Some(request) if request != spec.request()? => Err(Error::KeyConflict(id)),
            Some(_) | None => Err(Error::Removed(id)),
        }
    }

    /// Keeps the key of a task that is about to be removed. `spec` is absent if it is unreadable.
    pub(crate) fn keep_key(&self, id: TaskId, spec: Option<&Spec>) -> Result<(), Error> {
        if spec.is_some_and(|spec| spec.key.is_none()) {
            return Ok(());
        }
        let removed = Removed {
            key: spec.and_then(|spec| spec.key.clone()),
            request: spec.map(Spec::request).transpose()?,
            at: Timestamp::now(),
            age: self.advance_clock()?.age,
        };
        if !self.root.has(Self::REMOVED)? {
            self.removed.create()?;
            self.root.sync()?;
        }
        self.transact(|transaction| transaction.write(&self.removed, &id.to_string(), &removed))
    }

    /// Deletes the keys that have expired.
    pub(crate) fn expire_keys(&self) -> Result<(), Error> {
        if !self.root.has(Self::REMOVED)? {
            return Ok(());
        }
        let clock = self.clock()?;
        if clock.age.saturating_sub(clock.swept) < SWEEP_INTERVAL {
            return Ok(());
        }
        self.transact(|transaction| {
            let clock = self.clock()?;
            transaction.write(&self.root, CLOCK, &Clock { swept: clock.age, ..clock })
        })?;
        for id in self.removed.ids()? {
            let read = self.removed.read::<Removed>(&id.to_string());
            let Some(Some(removed)) = exeunt_detached::report(read, "expire a key") else {
                continue;
            };
            // A removal that crashed has left its task.
            if !removed.is_expired(SystemTime::now(), clock.age) || self.has(id)? {
                continue;
            }
            if let Some(key) = &removed.key {
                self.transact(|transaction| match self.keys.read(key)? == Some(id) {
                    true => transaction.remove(&self.keys, key),
                    false => Ok(()),
                })?;
            }
            self.removed.remove(&id.to_string())?;
        }
        Ok(())
    }

    fn clock(&self) -> Result<Clock, Error> {
        // In this order: a record that is newer than our uptime would look like a reboot.
        let stored: Clock = self.root.read(CLOCK)?.unwrap_or_default();
        Ok(stored.at(uptime()))
    }

    fn advance_clock(&self) -> Result<Clock, Error> {
        self.transact(|transaction| {
            let clock = self.clock()?;
            transaction.write(&self.root, CLOCK, &clock).map(|()| clock)
        })
    }
}

#[cfg(test)]
mod tests {
    use std::time::UNIX_EPOCH;

    use super::*;

    fn days(count: u64) -> Duration {
        Duration::from_secs(count * 86_400)
    }

    #[test]
    fn a_key_expires_only_when_both_clocks_say_so() {
        let at = Timestamp::exact(UNIX_EPOCH + days(100));
        let removed = Removed { key: None, request: None, at, age: days(3) };
        for (wall, age, expired) in
            [(107, 10, true), (500, 9, false), (106, 99, false), (1, 99, false)]
        {
            assert_eq!(removed.is_expired(UNIX_EPOCH + days(wall), days(age)), expired);
        }
    }

    #[test]
    fn uptime_adds_up_over_reboots() {
        let clock = [2, 3, 1, 2].map(days).into_iter().fold(Clock::default(), Clock::at);
        assert_eq!(clock.age, days(5));
    }
}
