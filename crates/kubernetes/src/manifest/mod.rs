//! A pod's manifest: the user's template, with what a pool needs added.

#[cfg(test)]
mod tests;

use std::ffi::OsStr;
use std::path::Path;
use std::time::Duration;

use exeunt_exit_evidence::WorkerId;
use exeunt_host::HostError;
use serde_json::{Map, Value, json};

use crate::claim::Kind;
use crate::inside::{DIR, NEWS, PROBE_PERIOD, PROGRAM, STATE, UID_VARIABLE};
use crate::objects::{FINALIZER, REPORTER, annotation, label, name_of};
use crate::{Result, kubectl};

const AWAIT_BUILD: &str = include_str!("await-build.sh");
const REPORT: &str = include_str!("report.sh");
const MIN_WAIT: Duration = Duration::from_secs(600);
const VOLUME: &str = "exeunt";
/// Kubernetes' own default for a pod's grace, and how much of a grace is kept back for the receipt.
const DEFAULT_GRACE: u64 = 30;
const REPORT_TIME: u64 = 5;

/// A pod's `metadata` and `spec`, as the user gave them.
#[derive(Debug, Clone, Default)]
pub(crate) struct Template(Map<String, Value>);

/// The template that was read last, with its text.
pub(crate) type Cache = tokio::sync::Mutex<Option<(Vec<u8>, Template)>>;

/// What one pod is for.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Purpose<'a> {
    pub id: &'a WorkerId,
    pub kind: Kind,
    /// Whether what runs there can come to need the user.
    pub has_news: bool,
    pub memory: Option<u64>,
    /// The processor that our build is for.
    pub arch: Option<&'a str>,
    /// How long its starter may take to send that.
    pub wait: Duration,
}

impl Template {
    /// `kubectl` reads the file, so that its YAML means what it does everywhere else.
    pub(crate) async fn read(
        kubectl: &OsStr,
        file: &Path,
        patience: Duration,
        cache: &Cache,
    ) -> Result<Self> {
        let bad =
            |why: String| HostError::Invalid(format!("cannot use the template {file:?}: {why}"));
        let text = std::fs::read(file).map_err(|why| bad(why.to_string()))?;
        let mut cache = cache.lock().await;
        if let Some((_, template)) = cache.as_ref().filter(|(read, _)| *read == text) {
            return Ok(template.clone());
        }
        match count_documents(&String::from_utf8_lossy(&text)) {
            0 => return Err(bad("it is empty".to_owned())),
            1 => {}
            many => return Err(bad(format!("it has {many} documents, and a template is one"))),
        }
        let args =
            ["patch", "--local", "--filename=-", "--type=merge", "--output=json", "--patch-file"];
        let patch =
            kubectl::command(kubectl, args.map(OsStr::new).into_iter().chain([file.as_ref()]));
        let empty = br#"{"apiVersion": "v1", "kind": "Pod"}"#;
        let json = kubectl::run(patch, empty, patience).await.map_err(bad)?;
        let template = Self::of(serde_json::from_slice(&json).map_err(|why| bad(why.to_string()))?);
        Ok(cache.insert((text, template.map_err(bad)?)).1.clone())
    }

    fn of(mut document: Value) -> Result<Self, String> {
        match document["kind"].as_str() {
            Some("Pod") | None => {}
            Some("PodTemplate") => document = document["template"].take(),
            Some(other) => return Err(format!("it is a {other}, and not a Pod or a PodTemplate")),
        }
        let Value::Object(mut fields) = document else { return Err("it is no mapping".to_owned()) };
        fields.remove("status");
        Ok(Self(fields))
    }

    pub(crate) fn pod(&self, image: &str, purpose: Purpose<'_>) -> Result<Value> {
        let mut pod = self.0.clone();
        fill(&mut pod, image, purpose)
            .map_err(|why| HostError::Invalid(format!("cannot use the template: {why}")))?;
        Ok(pod.into())
    }
}

/// `kubectl` would read the first, and say nothing of the rest.
fn count_documents(text: &str) -> usize {
    let is_content = |line: &&str| !line.trim().is_empty() && !line.trim_start().starts_with('#');
    let lines = Vec::from_iter(text.trim_start_matches('\u{feff}').lines().filter(is_content));
    lines.split(|line| line.trim_end() == "---").filter(|it| !it.is_empty()).count()
}

type Fields = Map<String, Value>;

fn fill(pod: &mut Fields, image: &str, purpose: Purpose<'_>) -> Result<(), String> {
    let Purpose { id, kind, .. } = purpose;
    set(pod, json!({"apiVersion": "v1", "kind": "Pod"}));
    let spec = mapping(pod, "spec")?;
    set(spec, json!({"restartPolicy": "Never"}));
    spec.entry("automountServiceAccountToken").or_insert(false.into());
    list(spec, "volumes")?.push(json!({"name": VOLUME, "emptyDir": {}}));
    if let Some(arch) = purpose.arch {
        let selector = mapping(spec, "nodeSelector")?;
        selector.entry("kubernetes.io/os").or_insert("linux".into());
        selector.entry("kubernetes.io/arch").or_insert(arch.into());
    }
    let grace = spec.get("terminationGracePeriodSeconds").and_then(Value::as_u64);
    let grace = grace.unwrap_or(DEFAULT_GRACE);

    let containers = list(spec, "containers")?;
    let work = container(containers, |_| true)?;
    let name = work.entry("name").or_insert("work".into()).clone();
    let mut init = vec![format!("--grace={}s", grace.saturating_sub(REPORT_TIME).max(grace / 2))];
    init.extend((kind == Kind::Worker).then(|| format!("--worker={id}")));
    let await_build = format!("limit={}\n{AWAIT_BUILD}", 10 * purpose.wait.max(MIN_WAIT).as_secs());
    take_over(work, image, &format!(r#"{await_build}exec {PROGRAM} pod init "$@""#), &init)?;
    if let Some(bytes) = purpose.memory {
        set(mapping(mapping(work, "resources")?, "limits")?, json!({"memory": bytes.to_string()}));
    }
    if purpose.has_news {
        let exec = json!({"command": ["sh", "-c", format!("[ ! -e {NEWS} ]")]});
        let period = PROBE_PERIOD.as_secs();
        let probe = json!({"exec": exec, "periodSeconds": period, "timeoutSeconds": period, "failureThreshold": 1});
        set(work, json!({"readinessProbe": probe}));
    }
    let shared = ["securityContext", "imagePullPolicy"].map(|it| (it, work.get(it).cloned()));
    if kind == Kind::Worker {
        let reporter = container(containers, |it| it["name"] == REPORTER)?;
        set(reporter, json!({"name": REPORTER}));
        for (field, value) in shared {
            reporter.entry(field).or_insert(value.into());
        }
        // A quota may demand these of every container.
        reporter.entry("resources").or_insert(json!({
            "requests": {"cpu": "1m", "memory": "16Mi"},
            "limits": {"cpu": "250m", "memory": "128Mi"},
        }));
        take_over(reporter, image, &format!("{await_build}{REPORT}"), &[])?;
    }

    let metadata = mapping(pod, "metadata")?;
    metadata.retain(|field, _| matches!(&**field, "labels" | "annotations" | "finalizers"));
    set(metadata, json!({"name": name_of(id.incarnation())}));
    list(metadata, "finalizers")?.push(FINALIZER.into());
    set(
        mapping(metadata, "labels")?,
        json!({label::KIND: kind.as_str(), label::RUN: id.incarnation()}),
    );
    set(
        mapping(metadata, "annotations")?,
        json!({annotation::ID: id, annotation::CONTAINER: name}),
    );
    Ok(())
}

/// Has a container run `script`, with our volume.
fn take_over(
    container: &mut Fields,
    image: &str,
    script: &str,
    args: &[String],
) -> Result<(), String> {
    container.remove("restartPolicy");
    container.remove("restartPolicyRules");
    set(
        container,
        json!({
            "image": image,
            "command": ["sh", "-c", script, "exeunt"],
            "args": args,
            "terminationMessagePath": crate::inside::TERMINATION_LOG,
        }),
    );
    list(container, "volumeMounts")?.push(json!({"name": VOLUME, "mountPath": DIR}));
    list(container, "env")?.extend([
        json!({"name": "EXEUNT_HOME", "value": STATE}),
        json!({"name": UID_VARIABLE, "valueFrom": {"fieldRef": {"fieldPath": "metadata.uid"}}}),
    ]);
    Ok(())
}

/// The first container that is wanted, or else a new one.
fn container(all: &mut Vec<Value>, is_wanted: fn(&Value) -> bool) -> Result<&mut Fields, String> {
    let at = all.iter().position(is_wanted).unwrap_or(all.len());
    all.resize(all.len().max(at + 1), json!({}));
    all[at].as_object_mut().ok_or_else(|| "a container is no mapping".to_owned())
}

fn set(fields: &mut Fields, more: Value) {
    if let Value::Object(more) = more {
        fields.extend(more);
    }
}

fn mapping<'a>(fields: &'a mut Fields, name: &str) -> Result<&'a mut Fields, String> {
    field(fields, name, json!({})).as_object_mut().ok_or_else(|| format!("`{name}` is no mapping"))
}

fn list<'a>(fields: &'a mut Fields, name: &str) -> Result<&'a mut Vec<Value>, String> {
    field(fields, name, json!([])).as_array_mut().ok_or_else(|| format!("`{name}` is no list"))
}

/// In YAML, a key with nothing under it is null.
fn field<'a>(fields: &'a mut Fields, name: &str, empty: Value) -> &'a mut Value {
    let value = fields.entry(name).or_insert(Value::Null);
    if value.is_null() {
        *value = empty;
    }
    value
}
