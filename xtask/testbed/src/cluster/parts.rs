//! The programs of a cluster, with their arguments and their files. Paths are relative to [`RUN`].

use serde_json::{Value, json};

use super::Cluster;

pub(super) const RUN: &str = "/run/cluster";
const SERVER: &str = "https://127.0.0.1:6443";

/// One of a cluster's programs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    Etcd,
    ApiServer,
    Containerd,
    Controllers,
    Scheduler,
    Kubelet,
}

impl Part {
    pub(super) fn command(self) -> &'static str {
        match self {
            Self::Etcd => {
                "etcd --data-dir=etcd --log-level=warn --listen-client-urls=http://127.0.0.1:2379
                 --advertise-client-urls=http://127.0.0.1:2379 --listen-peer-urls=http://127.0.0.1:2380"
            }
            Self::ApiServer => {
                "kube-apiserver --etcd-servers=http://127.0.0.1:2379 --cert-dir=certs --bind-address=127.0.0.1
                 --advertise-address=127.0.0.1 --endpoint-reconciler-type=none --token-auth-file=tokens
                 --authorization-mode=RBAC --service-account-key-file=key --service-account-signing-key-file=key
                 --service-account-issuer=https://localhost --service-cluster-ip-range=127.1.0.0/24
                 --kubelet-preferred-address-types=Hostname"
            }
            Self::Containerd => "containerd --config=containerd.toml",
            Self::Controllers => {
                "kube-controller-manager --kubeconfig=admin --leader-elect=false --secure-port=0
                 --service-account-private-key-file=key --node-monitor-grace-period=25s --node-monitor-period=2s"
            }
            Self::Scheduler => "kube-scheduler --kubeconfig=admin --leader-elect=false --secure-port=0",
            // Only with a cloud provider does a node do without an address other than loopback.
            Self::Kubelet => {
                "kubelet --config=kubelet.json --kubeconfig=admin --hostname-override=localhost --cloud-provider=external"
            }
        }
    }
}

pub(super) fn files() -> [(&'static str, String); 6] {
    let containerd = format!(
        r#"version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{}"
disable_cgroup = true
disable_apparmor = true
disable_hugetlb_controller = true
restrict_oom_score_adj = true
containerd.snapshotter = "native"
cni.conf_dir = "{RUN}/cni"
"#,
        Cluster::IMAGE
    );
    let kubelet = json!({
        "kind": "KubeletConfiguration",
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "address": "127.0.0.1",
        "authentication": {"anonymous": {"enabled": true}, "webhook": {"enabled": false}},
        "authorization": {"mode": "AlwaysAllow"},
        "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
        // With no cgroups, the code that resizes pods panics at one that is deleted by force.
        "featureGates": {"KubeletInUserNamespace": true, "InPlacePodVerticalScaling": false},
        "cgroupsPerQOS": false,
        "enforceNodeAllocatable": [],
        "evictionHard": {},
        "failSwapOn": false,
        "localStorageCapacityIsolation": false,
        "makeIPTablesUtilChains": false,
        "nodeLeaseDurationSeconds": 16,
        "resolvConf": "",
    });
    // No pod uses this network, since all have the node's. A node without one is never ready.
    let network = json!({"cniVersion": "0.3.1", "name": "none", "plugins": [{"type": "loopback"}]});
    [
        ("tokens", "admin,admin,1,system:masters\nuser,user,2\n".to_owned()),
        ("admin", kubeconfig("admin").to_string()),
        ("user", kubeconfig("user").to_string()),
        ("containerd.toml", containerd),
        ("kubelet.json", kubelet.to_string()),
        ("cni/none.conflist", network.to_string()),
    ]
}

fn kubeconfig(user: &str) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "test",
        "clusters": [{"name": "test", "cluster": {"server": SERVER, "insecure-skip-tls-verify": true}}],
        "users": [{"name": user, "user": {"token": user}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": user}}],
    })
}
