//! A real one-node Kubernetes, on loopback in private namespaces.
//!
//! It has no pod network and no cgroups. So each pod needs `hostNetwork`, and no limit is enforced.

mod enter;
mod image;
mod parts;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitCode, Stdio};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

pub use self::parts::Part;
use self::parts::RUN;
use crate::{Isolated, private_dir};

const MANUAL: &str = include_str!("../../../../docs/kubernetes.md");
const TIMEOUT: Duration = Duration::from_secs(90);

#[derive(Debug)]
pub struct Cluster {
    pub isolated: Isolated,
    /// For logs and files. It is kept if the work fails.
    pub dir: PathBuf,
    pub exeunt: PathBuf,
    /// What a pool's `--from` must be, if `exeunt` is not static.
    pub tarball: Option<PathBuf>,
    running: Mutex<BTreeMap<Part, Child>>,
}

impl Cluster {
    pub const IMAGE: &str = "localhost/busybox:1";

    /// Runs this program again in new namespaces, and there starts a cluster and does `work`.
    /// Every process ends with that.
    pub fn with(work: impl FnOnce(Self) -> Result<ExitCode>) -> Result<ExitCode> {
        if let Some(dir) = env::var_os(enter::DIR_VARIABLE) {
            return work(Self::start(Isolated::check()?, dir.into())?);
        }
        let dir = private_dir()?;
        chown(&dir, Some(enter::OUTER_ROOT), Some(enter::OUTER_ROOT))?;
        fs::set_permissions(&dir, PermissionsExt::from_mode(0o755))?;
        if enter::again_inside(dir.path())?.success() {
            return Ok(ExitCode::SUCCESS);
        }
        eprintln!("the cluster's logs are in {}", dir.keep().display());
        Ok(ExitCode::FAILURE)
    }

    fn start(isolated: Isolated, dir: PathBuf) -> Result<Self> {
        let exeunt = PathBuf::from(env::var_os("EXEUNT_BIN").context("no EXEUNT_BIN")?);
        let mut cluster = Self { isolated, dir, exeunt, tarball: None, running: Mutex::default() };
        let run = Path::new(RUN);
        fs::create_dir_all(run.join("cni"))?;
        for (name, text) in parts::files() {
            fs::write(run.join(name), text)?;
        }
        read(Command::new("openssl").args(["genrsa", "-out", "key", "2048"]).current_dir(run))?;
        for part in [Part::Etcd, Part::Containerd, Part::ApiServer] {
            cluster.launch(part)?;
        }
        image::make(run, &cluster.exeunt)?;
        if run.join("root/lib").exists() {
            let pack = r#"mkdir -p top/bin; strip -o top/bin/exeunt "$0"; tar -cf - top | gzip -1 >build.tar.gz"#;
            read(Command::new("sh").args(["-ec", pack]).arg(&cluster.exeunt).current_dir(run))?;
            cluster.tarball = Some(run.join("build.tar.gz"));
        }
        let import = "-n k8s.io images import --snapshotter native image.tar".split(' ');
        Self::until("containerd", || {
            read(Command::new("ctr").args(import.clone()).current_dir(run))
        })?;
        for part in [Part::Controllers, Part::Scheduler, Part::Kubelet] {
            cluster.launch(part)?;
        }
        let untaint =
            ["taint", "node", "localhost", "node.cloudprovider.kubernetes.io/uninitialized-"];
        Self::until("the node", || cluster.kubectl(&untaint))?;
        cluster.until_node_is_ready()?;
        Ok(cluster)
    }

    /// Starts a part. The API server is also waited for.
    pub fn launch(&self, part: Part) -> Result<()> {
        let mut words = part.command().split_whitespace();
        let program = words.next().context("no program")?;
        let log = File::options()
            .append(true)
            .create(true)
            .open(self.dir.join(format!("{program}.log")))?;
        let mut command = Command::new(program);
        command
            .args(words)
            .current_dir(RUN)
            .stdin(Stdio::null())
            .stdout(log.try_clone()?)
            .stderr(log);
        let child = command.spawn().with_context(|| format!("cannot run {program}"))?;
        self.running.lock().unwrap_or_else(PoisonError::into_inner).insert(part, child);
        if part == Part::ApiServer {
            Self::until("the API server", || self.kubectl(&["get", "--raw=/readyz"]))?;
        }
        Ok(())
    }

    pub fn kill(&self, part: Part) -> Result<()> {
        let child = self.running.lock().unwrap_or_else(PoisonError::into_inner).remove(&part);
        let mut child = child.with_context(|| format!("{part:?} does not run"))?;
        child.kill()?;
        Ok(child.wait().map(drop)?)
    }

    pub fn until_node_is_ready(&self) -> Result<()> {
        Self::until("the node to be ready", || {
            let taints =
                self.kubectl(&["get", "node", "localhost", "--output=jsonpath={.spec.taints}"])?;
            ensure!(taints.is_empty(), "it has the taints {taints}");
            Ok(())
        })
    }

    /// Repeats `attempt` until it succeeds.
    pub fn until<T>(what: &str, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
        let began = Instant::now();
        loop {
            match attempt() {
                Err(_) if began.elapsed() < TIMEOUT => thread::sleep(Duration::from_millis(200)),
                outcome => return outcome.with_context(|| format!("gave up waiting for {what}")),
            }
        }
    }

    /// Runs `kubectl` as the administrator.
    pub fn kubectl(&self, args: &[&str]) -> Result<String> {
        read(Command::new("kubectl").arg(format!("--kubeconfig={RUN}/admin")).args(args))
    }

    /// The same, with that input.
    pub fn kubectl_with(&self, args: &[&str], input: &str) -> Result<String> {
        let mut file = tempfile::NamedTempFile::new_in(&self.dir)?;
        file.write_all(input.as_bytes())?;
        self.kubectl(&[args, &[&format!("--filename={}", file.path().display())]].concat())
    }

    /// The kubeconfig of a user who has only what [`add_namespace`](Self::add_namespace) grants.
    pub fn user_kubeconfig(&self) -> PathBuf {
        Path::new(RUN).join("user")
    }

    /// Makes a namespace, in which the user has the Role that the manual gives.
    pub fn add_namespace(&self, name: &str) -> Result<()> {
        let blocks = MANUAL.split("```yaml\n").filter_map(|rest| Some(rest.split_once("```")?.0));
        let role = blocks
            .into_iter()
            .find(|it| it.contains("kind: Role"))
            .context("the manual has no Role")?;
        let namespace = format!("--namespace={name}");
        self.kubectl(&["create", "namespace", name])?;
        self.kubectl_with(&["create", &namespace], role)?;
        self.kubectl(&[
            "create",
            "rolebinding",
            "exeunt",
            "--role=exeunt",
            "--user=user",
            &namespace,
        ])?;
        Self::until("its service account", || {
            self.kubectl(&["get", "serviceaccount/default", &namespace])
        })
        .map(drop)
    }

    /// What every pod's spec needs here.
    pub fn pod_spec() -> Value {
        json!({"hostNetwork": true, "dnsPolicy": "Default", "enableServiceLinks": false})
    }

    /// `exeunt`, as that user, with that state directory.
    pub fn exeunt(&self, home: &Path) -> Command {
        let mut command = Command::new(&self.exeunt);
        command
            .env("EXEUNT_HOME", home)
            .env("KUBECONFIG", self.user_kubeconfig())
            .stdin(Stdio::null());
        command
    }

    /// Adds the host `pool` to the settings in `home`. Its template is the file `template.json` there.
    pub fn add_pool(
        &self,
        home: &Path,
        namespace: &str,
        spec: &Value,
        more: &[&str],
    ) -> Result<()> {
        fs::create_dir_all(home)?;
        fs::write(home.join("template.json"), json!({"spec": spec}).to_string())?;
        let mut add = self.exeunt(home);
        add.args([
            "host",
            "add",
            "pool",
            "--kubernetes",
            "--image",
            Self::IMAGE,
            "--namespace",
            namespace,
        ]);
        add.arg("--template").arg(home.join("template.json")).args(more);
        if let Some(tarball) = &self.tarball {
            add.arg("--from").arg(tarball);
        }
        read(&mut add).map(drop)
    }
}

fn read(command: &mut Command) -> Result<String> {
    let ran =
        command.stdin(Stdio::null()).output().with_context(|| format!("cannot run {command:?}"))?;
    ensure!(ran.status.success(), "{command:?} failed: {}", String::from_utf8_lossy(&ran.stderr));
    Ok(String::from_utf8(ran.stdout)?)
}
