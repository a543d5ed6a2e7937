//! The labels that say whose a series is. They leave out the PID, so a restart adds no series.

use std::path::Path;

use crate::model::event::ProcessInfo;
use crate::model::summary::MemoryRow;
use crate::report::metrics::{Labels, label};

const SHORT_ID: usize = 12;

/// `container_logs` is where the kubelet keeps a link for each container.
pub fn of_process(info: &ProcessInfo, container_logs: &Path) -> Labels {
    let program = info.command.split(' ').next().and_then(|path| path.rsplit('/').next());
    let names = info.container.as_deref().and_then(|id| kubernetes_names(container_logs, id));
    let names = names.as_ref();
    let short_id = info.container.as_ref().map(|id| id.chars().take(SHORT_ID).collect());
    let values = [
        ("container", names.map(|names| names.container.clone()).or(short_id)),
        ("device", info.physical_device.map(|device| device.to_string())),
        ("namespace", names.map(|names| names.namespace.clone())),
        ("pod", names.map(|names| names.pod.clone())),
        ("pod_uid", info.pod.clone()),
        ("process", program.map(str::to_owned)),
        ("rank", info.rank.map(|rank| rank.to_string())),
        ("slurm_job", info.slurm_job.clone()),
        ("vendor", Some(info.vendors.join(",").to_lowercase())),
    ];
    let known = values.into_iter().filter_map(|(name, value)| Some((name, value?)));
    known.filter(|(_, value)| !value.is_empty()).map(|(name, value)| label(name, value)).collect()
}

/// The ledger numbers devices as the process does. The label `device` has the host's number, so
/// this one is `logical_device`.
pub fn of_pool(pool: &MemoryRow) -> Labels {
    let mut labels = vec![label("kind", pool.kind.name())];
    labels.extend(pool.device.map(|device| label("logical_device", device)));
    labels
}

struct KubernetesNames {
    pod: String,
    namespace: String,
    container: String,
}

/// The links are named `POD_NAMESPACE_CONTAINER-ID.log`, so no API server need be asked.
fn kubernetes_names(folder: &Path, id: &str) -> Option<KubernetesNames> {
    let ending = format!("-{id}.log");
    std::fs::read_dir(folder).ok()?.flatten().find_map(|entry| {
        let name = entry.file_name().into_string().ok()?;
        let mut parts = name.strip_suffix(&ending)?.splitn(3, '_').map(str::to_owned);
        Some(KubernetesNames {
            pod: parts.next()?,
            namespace: parts.next()?,
            container: parts.next()?,
        })
    })
}
