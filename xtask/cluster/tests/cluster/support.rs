//! One test's namespace, state directory and commands.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Context, ensure};
use exeunt_testbed::Cluster;
use serde_json::{Value, json};

pub(crate) struct World {
    pub cluster: Arc<Cluster>,
    pub namespace: String,
    pub home: PathBuf,
    /// It is `/shared` in each pod.
    pub shared: PathBuf,
}

#[derive(Debug)]
pub(crate) struct Ran {
    pub code: Option<i32>,
    pub out: String,
    pub err: String,
}

/// A command that is under way. It is killed when it is dropped.
pub(crate) struct Running {
    pub child: Child,
    files: [PathBuf; 2],
}

impl World {
    pub(crate) fn new(cluster: Arc<Cluster>, namespace: &str) -> Self {
        let (home, shared) =
            (cluster.dir.join(namespace), cluster.dir.join(format!("{namespace}-shared")));
        fs::create_dir(&shared).unwrap();
        cluster.add_namespace(namespace).unwrap();
        let world = Self { cluster, namespace: namespace.to_owned(), home, shared };
        world.cluster.add_pool(&world.home, namespace, &world.spec(), &[]).unwrap();
        world
    }

    pub(crate) fn spec(&self) -> Value {
        let mut spec = Cluster::pod_spec();
        spec["volumes"] = json!([{"name": "shared", "hostPath": {"path": self.shared}}]);
        spec["containers"] =
            json!([{"volumeMounts": [{"name": "shared", "mountPath": "/shared"}]}]);
        spec
    }

    /// Gives later pods the usual spec, with a change.
    pub(crate) fn template(&self, change: impl FnOnce(&mut Value)) {
        let mut spec = self.spec();
        change(&mut spec);
        fs::write(self.home.join("template.json"), json!({"spec": spec}).to_string()).unwrap();
    }

    /// Adds a line to the pool's settings.
    pub(crate) fn set(&self, line: &str) {
        let file = self.home.join("config.toml");
        fs::write(&file, format!("{}{line}\n", fs::read_to_string(&file).unwrap())).unwrap();
    }

    /// `exeunt` with the words of `line`, and then those of `rest`.
    pub(crate) fn command(&self, line: &str, rest: &[&str]) -> Command {
        let mut command = self.cluster.exeunt(&self.home);
        command.args(line.split_whitespace()).args(rest);
        command
    }

    pub(crate) fn spawn(&self, mut command: Command) -> Running {
        static NEXT: AtomicUsize = AtomicUsize::new(0);
        let number = NEXT.fetch_add(1, Ordering::Relaxed);
        let files = ["out", "err"].map(|it| self.home.join(format!("{number}.{it}")));
        command.stdout(File::create(&files[0]).unwrap()).stderr(File::create(&files[1]).unwrap());
        Running { child: command.spawn().unwrap(), files }
    }

    pub(crate) fn begin(&self, line: &str, rest: &[&str]) -> Running {
        self.spawn(self.command(line, rest))
    }

    pub(crate) fn run(&self, line: &str, rest: &[&str]) -> Ran {
        self.begin(line, rest).finish()
    }

    #[track_caller]
    pub(crate) fn ok(&self, line: &str, rest: &[&str]) -> String {
        self.run(line, rest).exits(0).out.trim_end().to_owned()
    }

    /// Its one line of JSON, whatever its status.
    #[track_caller]
    pub(crate) fn json(&self, line: &str, rest: &[&str]) -> Value {
        let ran = self.run(&format!("--json {line}"), rest);
        let [line] = &ran.lines()[..] else { panic!("not one line: {ran:?}") };
        line.clone()
    }

    /// Waits until a part of that JSON has that value, and gives the whole.
    #[track_caller]
    pub(crate) fn until_json(&self, line: &str, pointer: &str, wanted: Value) -> Value {
        let attempt = || {
            let ran = self.run(&format!("--json {line}"), &[]);
            let found = ran.lines().into_iter().find(|it| it.pointer(pointer) == Some(&wanted));
            found.with_context(|| format!("{ran:?}"))
        };
        Cluster::until(&format!("{pointer} of `{line}` to be {wanted}"), attempt).unwrap()
    }

    pub(crate) fn try_kubectl(&self, line: &str) -> anyhow::Result<String> {
        let words = ["--namespace", &self.namespace].into_iter().chain(line.split_whitespace());
        self.cluster.kubectl(&Vec::from_iter(words))
    }

    #[track_caller]
    pub(crate) fn kubectl(&self, line: &str) -> String {
        self.try_kubectl(line).unwrap()
    }

    pub(crate) fn evict(&self, pod: &str) -> anyhow::Result<String> {
        let eviction =
            json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}});
        let path = format!("--raw=/api/v1/namespaces/{}/pods/{pod}/eviction", self.namespace);
        self.cluster.kubectl_with(&["create", &path], &eviction.to_string())
    }

    /// Deletes a pod so that nothing is left of it, as an operator in a hurry does.
    pub(crate) fn erase(&self, pod: &str) -> anyhow::Result<String> {
        self.try_kubectl(&format!(
            r#"patch pod {pod} --type=merge --patch={{"metadata":{{"finalizers":null}}}}"#
        ))?;
        self.try_kubectl(&format!("delete pod {pod} --force --grace-period=0"))
    }

    /// The pods and the ConfigMaps, but for the cluster's own.
    pub(crate) fn objects(&self) -> Vec<String> {
        let all = self.kubectl("get pods,configmaps --output=name");
        all.lines().filter(|it| !it.contains("kube-root-ca")).map(str::to_owned).collect()
    }

    /// Waits until only fences, and that many keys, are left.
    #[track_caller]
    pub(crate) fn until_empty(&self, keys: usize) {
        let attempt = || {
            let left =
                Vec::from_iter(self.objects().into_iter().filter(|it| !it.contains("-fences-")));
            let kept = self.kubectl("get configmaps --selector=exeunt/kind=key --output=name");
            ensure!(left.len() == keys && kept.lines().count() == keys, "there are {left:?}");
            Ok(())
        };
        Cluster::until("the objects to go", attempt).unwrap();
    }

    /// The lines of a file in `/shared`.
    pub(crate) fn written(&self, file: &str) -> Vec<String> {
        fs::read_to_string(self.shared.join(file))
            .unwrap_or_default()
            .lines()
            .map(str::to_owned)
            .collect()
    }
}

/// The next test gets a node with no pods.
impl Drop for World {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{:?}", self.try_kubectl("get pods,configmaps"));
            fs::write(
                self.home.join("objects.yaml"),
                self.try_kubectl("get pods,configmaps,events -o yaml").unwrap_or_default(),
            )
            .unwrap();
        }
        for pod in self.kubectl("get pods --output=name").lines() {
            if let Err(gone) = self.erase(pod.trim_start_matches("pod/")) {
                assert!(gone.to_string().contains("NotFound"), "{gone}");
            }
        }
    }
}

pub(crate) fn pod_of(id: &str) -> String {
    format!("exeunt-{}", id.rsplit_once('@').unwrap().1)
}

impl Running {
    pub(crate) fn so_far(&self) -> Ran {
        let [out, err] =
            self.files.each_ref().map(|it| String::from_utf8_lossy(&fs::read(it).unwrap()).into());
        Ran { code: None, out, err }
    }

    #[track_caller]
    pub(crate) fn until_says(&self, words: &str) {
        let attempt = || {
            let ran = self.so_far();
            ensure!(ran.out.contains(words) || ran.err.contains(words), "{ran:?}");
            Ok(())
        };
        Cluster::until(words, attempt).unwrap();
    }

    #[track_caller]
    pub(crate) fn finish(mut self) -> Ran {
        let status =
            Cluster::until("a command to end", || self.child.try_wait()?.context("it runs"));
        let status = status.unwrap_or_else(|why| panic!("{why}: {:?}", self.so_far()));
        Ran { code: status.code(), ..self.so_far() }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }
}

impl Ran {
    #[track_caller]
    pub(crate) fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{self:?}");
        self
    }

    #[track_caller]
    pub(crate) fn says(self, words: &str) -> Self {
        assert!(self.err.contains(words) || self.out.contains(words), "no {words:?} in {self:?}");
        self
    }

    pub(crate) fn lines(&self) -> Vec<Value> {
        self.out.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}
