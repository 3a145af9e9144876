# What the scripts in this folder share. They also run on macOS, so they keep to Bash 3.2.
# shellcheck shell=bash disable=SC2034

checkout=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
version=$(sed -n 's/^version = "\(.*\)"/\1/p' "$checkout/Cargo.toml")
all_services="nfs-provisioner volume-init-webhook pv-label-keeper"

die() { printf '%s\n' "$@" >&2; exit 1; }

# Whether the first argument is among the words of the second.
among() { [[ " $2 " == *" $1 "* ]]; }

# Prints the services that a name, or "all", stands for.
services_named() {
  if [[ $1 == all ]]; then
    echo "$all_services"
  elif [[ $1 != *" "* ]] && among "$1" "$all_services"; then
    echo "$1"
  else
    die "There is no service \"$1\". Choose one of: all $all_services"
  fi
}

refuse_second_service() { ! among "$1" "all $all_services" || die "Name one service, or all. \"$1\" is a second one."; }

# Prints a registry without a last slash. One with no host would be some stranger's account at the runtime's default.
registry_named() {
  [[ ${1%%/*} == *[.:]* || ${1%%/*} == localhost ]] ||
    die "\"$1\" is no registry. Begin with its host, as in registry.example.com/pvkit or docker.io/ACCOUNT."
  echo "${1%/}"
}

# Prints the label selector for all objects of a service.
selector_of() { echo "app.kubernetes.io/part-of=pvkit,app.kubernetes.io/name=$1"; }

# Prints the kinds that a service and its components consist of, as far as this cluster has them, with commas.
# CRDs and the StorageClass are left out, as they outlive a service. They can be deleted in this order: the webhook
# configuration before its server, and rights before the admission policy that confines them.
installed_kinds() {
  local served kind kinds=mutatingwebhookconfigurations,deployments,daemonsets,services,poddisruptionbudgets
  kinds+=,networkpolicies,resourcequotas,clusterrolebindings,clusterroles,rolebindings,roles,serviceaccounts
  # This fails if any extension API server is down, but still lists the rest.
  served=$(kubectl api-resources -o name 2>/dev/null | tr '\n' ' ') || true
  for kind in {podmonitors,prometheusrules}.monitoring.coreos.com {certificates,issuers}.cert-manager.io \
    securitycontextconstraints.security.openshift.io validatingadmissionpolic{ybindings,ies}.admissionregistration.k8s.io; do
    if among "$kind" "$served"; then kinds+=,$kind; fi
  done
  echo "$kinds"
}

deploy_options="
  --with COMPONENT        Add a component of manifests/components. Repeat it, or use commas
  --without COMPONENT     Remove one that an earlier run added
  --pull-secret NAME      Pull the images with this Secret
  --without pull-secret   Stop doing that
  --timeout DURATION      How long to wait for each rollout (2m). 0 does not wait
  --overwrite             Set back the fields that were changed by other means"
