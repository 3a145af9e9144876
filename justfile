set positional-arguments

version := `sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml`

# List the tasks
default:
    @just --list --unsorted

# Build the three services
build:
    cargo build --release --package nfs-provisioner --package volume-init-webhook --package pv-label-keeper

# Check formatting, Rust and shell
lint:
    cargo fmt --all --check
    cargo clippy --workspace --all-targets --locked -- --deny warnings
    shellcheck .ci/run scripts/* e2e/node/*

# Run the unit tests and the tests on a real control plane
test *filter:
    cargo test --workspace {{ filter }}

# Test the alerts with promtool
test-alerts:
    cargo test --workspace --test cluster alerts:: -- --ignored

# Run the control-plane tests on the oldest supported Kubernetes, but for those that install the node agent
test-oldest:
    KUBERNETES_VERSION=1.29.4 cargo test --workspace --test cluster -- --skip agent --skip gets_a_waiter --skip it_keeps_the_components --skip a_second_run_keeps --skip it_previews_a_disabled_rule --skip refuses_only_our_container

# Show the three services at work; --keep leaves the cluster up
demo *flags:
    cargo demo {{ flags }}

# Write the CRDs, docs/settings.md, the version and the chart's files from the code
generate:
    GENERATE=1 cargo test --workspace checked_in -- --skip chart::
    GENERATE=1 cargo test --workspace --test cluster chart::the_checked_in

# Build the images into target/images
images:
    scripts/images

# Build the images for amd64 and arm64, and push them to a registry
push registry tag=version:
    scripts/push {{ quote(registry) }} {{ quote(tag) }}

# Install or upgrade from that registry: [SERVICE|all] [TAG] [--with COMPONENT] [--pull-secret NAME]
install registry *arguments:
    @scripts/install "$@"

# Say what is wrong with the services in the current cluster, and how to fix it
check *flags:
    @scripts/check {{ flags }}

# Pack the Helm chart into target
chart:
    helm package manifests/chart --destination target

# The same for one service, from any image: [IMAGE] and the options of install
deploy service *arguments:
    @scripts/deploy "$@"

# Remove a service or all, and keep CRDs, records, PVs and PVCs
undeploy service:
    scripts/undeploy {{ quote(service) }}

# Run every flow under every fault
faults *flow:
    FLOW={{ quote(flow) }} cargo test --workspace --test cluster faults::every -- --ignored --nocapture

# Measure speed and memory against their baselines
bench *parts:
    cargo run --release --bin bench -- {{ parts }}

# Run the images on a real kubelet with a real NFS mount (root, Debian, cgroup v1)
e2e-node:
    e2e/node/run

# Time the fixer and chown -R on that NFS mount, with round trips of about so many milliseconds
bench-nfs milliseconds="0":
    HOLD_MS={{ quote(milliseconds) }} PROFILE=release e2e/node/run nfs_speed::

# Time a pod's start with the node agent and with the root container, on that kubelet
bench-agent:
    PROFILE=release e2e/node/run agent_speed::

# Time a pod's start on restored data with kubelet's fsGroup and with the fixer, on that kubelet
bench-walk:
    PROFILE=release e2e/node/run walk_speed::

# Install each service from a git URL, outside the checkout, and let it do its job
test-install:
    cargo test --workspace --test cluster install:: -- --ignored --nocapture

# Push to a registry on loopback, and run the images' programs (needs Buildah, docker-registry and qemu-aarch64)
test-push:
    cargo test --workspace --test cluster push:: -- --ignored --nocapture

# Upgrade the images from 0.3.0 under load, in each way, and install from a private registry, on the real kubelet
e2e-upgrade:
    e2e/node/run installing::

# Let each earlier release store their objects, then upgrade to this checkout
test-upgrade:
    cargo test --workspace --test cluster -- release::upgrade scripts:: --ignored --nocapture
