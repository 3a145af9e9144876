//! Whose label is it? The administrator's, unless the PV's provisioner put it there when it made the PV, or an
//! application did while it had the PV.

use common::values::labels::Labels;

use super::{
    fields::Writer,
    filter::Filter,
    names::{INSTANCE, MARKER, PROVISIONED_BY},
};

/// Anybody but the administrator.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Owner {
    /// A provisioner that the settings name.
    NamedProvisioner,
    /// The creator of a PV that says it was provisioned.
    Provisioner,
    Tenant,
}

/// The labels of one PV that are not the administrator's.
#[derive(Debug, Default)]
pub struct Owners(Box<[(Box<str>, Owner)]>);

impl Owners {
    pub fn new(labels: &Labels, fields: &[Writer], was_claimed: bool, filter: &Filter) -> Self {
        // Several managers can own one label, or none. Dropping an administrator's label would send a PVC to the wrong
        // disk, so a label is somebody else's only if all its managers agree on that.
        let owner_of = |key: &str| {
            let writers = fields.iter().filter(|writer| writer.set_label(key));
            let mut owners = writers.map(|writer| owner(writer, key, was_claimed, filter));
            let first = owners.next()??;
            owners.all(|other| other == Some(first)).then_some(first)
        };
        Self(labels.iter().filter_map(|(key, _)| Some((key.into(), owner_of(key)?))).collect())
    }

    pub fn keys_of(&self, owner: Owner) -> impl Iterator<Item = &str> {
        self.0.iter().filter(move |(_, found)| *found == owner).map(|(key, _)| &**key)
    }
}

/// Whose label `key` is, judged by one field manager that set it. `None` means the administrator's.
fn owner(writer: &Writer, key: &str, was_claimed: bool, filter: &Filter) -> Option<Owner> {
    if filter.is_provisioner(&writer.manager) {
        return Some(Owner::NamedProvisioner);
    }
    if !filter.keeps(key) {
        return None;
    }
    if filter.is_tenant(&writer.manager) {
        return Some(Owner::Tenant);
    }
    // A PV from a manifest or a backup can carry `provisioned-by` and an application's labels. The tests below would
    // take its creator for a provisioner or an application, and its labels would not be kept. Such a client gives
    // itself away: it applies a manifest, or it has copied our marker.
    if filter.is_administrator(&writer.manager) || writer.applies_a_manifest() || writer.set_annotation(MARKER) {
        return None;
    }
    if writer.created_the_volume() {
        return (filter.expects_provisioners() && writer.set_annotation(PROVISIONED_BY)).then_some(Owner::Provisioner);
    }
    // An application that labels its PV names itself in `app.kubernetes.io/instance`, so that manager's other labels
    // are the application's too. There are two exceptions: the settings keep `instance` itself, or the key has no
    // prefix, which by Kubernetes' conventions makes it the user's own.
    let is_application = was_claimed && writer.set_label(INSTANCE) && !filter.keeps(INSTANCE);
    (is_application && key.contains('/')).then_some(Owner::Tenant)
}

#[cfg(test)]
mod tests {
    use clap::Parser;
    use serde_json::{Value, json};

    use super::{Owner::*, *};

    /// Each of `traits` is one more thing that the writer did, beside setting `key`.
    fn writer(manager: &str, key: &str, traits: &str) -> Value {
        let set = |keys: &[(&str, &str)]| -> Value {
            keys.iter()
                .filter(|(word, _)| traits.contains(word))
                .map(|(_, key)| (format!("f:{key}"), json!({})))
                .collect()
        };
        let applied = "kubectl.kubernetes.io/last-applied-configuration";
        let metadata = json!({
            "f:labels": set(&[("", key), ("instance", INSTANCE)]),
            "f:annotations": set(&[("provisioned", PROVISIONED_BY), ("marker", MARKER), ("client-side", applied)]),
        });
        let operation = if traits.contains("server-side") { "Apply" } else { "Update" };
        let fields = json!({"f:metadata": metadata, "f:spec": set(&[("created", "local")])});
        json!({"manager": manager, "operation": operation, "fieldsV1": fields})
    }

    fn find(key: &str, writers: Value, was_claimed: bool, flag: &str) -> Option<Owner> {
        let filter = crate::Settings::parse_from(["keeper"].into_iter().chain(flag.split_whitespace())).filter;
        let labels = Labels::from(common::values::labels::Map::from([(key.into(), "1".into())]));
        let owners = Owners::new(&labels, &serde_json::from_value::<Vec<_>>(writers).unwrap(), was_claimed, &filter);
        owners.0.first().map(|(_, owner)| *owner)
    }

    #[test]
    fn a_label_is_sorted_by_what_its_writer_did_unless_a_setting_says_otherwise() {
        for (manager, key, traits, flag, expected) in [
            ("local-volume-provisioner", "a", "", "", Some(NamedProvisioner)),
            ("any", "a", "created provisioned", "", Some(Provisioner)),
            ("any", "a", "created provisioned", "--administrator-managers=an*", None),
            ("any", "a", "created provisioned", "--provisioner-managers=,", None),
            ("any", "a", "created provisioned marker", "", None),
            ("any", "a", "created provisioned server-side", "", None),
            ("any", "a", "created provisioned client-side", "", None),
            ("kubectl-create", "a", "created provisioned", "", None),
            ("any", "a", "provisioned", "", None),
            ("any", "x.io/a", "created instance", "", None),
            ("any", "x.io/a", "instance", "", Some(Tenant)),
            ("any", "x.io/a", "instance", "--exclude-labels=,", None),
            ("any", "x.io/a", "instance", "--administrator-managers=any", None),
            ("any", "x.io/a", "instance server-side", "", None),
            ("any", "x.io/a", "instance client-side", "", None),
            ("kubectl-label", "x.io/a", "instance", "", None),
            ("any", "a", "instance", "", None),
            ("any", "x.io/a", "", "", None),
            ("any", "a", "server-side", "--tenant-managers=any", Some(Tenant)),
        ] {
            let found = find(key, json!([writer(manager, key, traits)]), true, flag);
            assert_eq!(found, expected, "{manager} {key} {traits} {flag}");
        }
    }

    #[test]
    fn in_doubt_a_label_is_the_administrators() {
        let application = || writer("any", "x.io/a", "instance");
        assert_eq!(find("x.io/a", json!([application()]), false, ""), None);
        assert_eq!(find("x.io/a", json!([application(), writer("other", "x.io/a", "")]), true, ""), None);
        assert_eq!(find("x.io/a", json!([]), true, ""), None);
    }
}
