//! Fills the caches once, with the caller's rights, for the commands that do not watch.

use common::{
    admission::CONFIGURATION,
    check::Install,
    cluster::{
        api::{self, Api},
        kind::{CLAIM, NAMESPACE},
        object::Object,
        query::Query,
    },
};

use crate::{
    model::{
        claim::{CLASS, Claim, Class},
        coverage::Coverage,
        initializer::INITIALIZER,
        names::NAME,
        namespace::Namespace,
        pull_secret,
        rules::Rules,
    },
    plan::Options,
    state::{State, WORKSPACE},
};

/// The rules, and all that they select by.
pub async fn load(api: &Api, state: &mut State) -> api::Result<()> {
    let State { initializers, claims, classes, namespaces, .. } = state;
    Query::all(INITIALIZER)
        .load(api, |one| Ok(Some(Rules::new(one))), |update| drop(initializers.apply(update)))
        .await?;
    Query::all(CLAIM).load(api, |one| Claim::read(one).map(Some), |update| drop(claims.apply(update))).await?;
    Query::all(CLASS).load(api, |one| Class::read(one).map(Some), |update| drop(classes.apply(update))).await?;
    Query::metadata(NAMESPACE)
        .load(api, |one| Namespace::read(one).map(Some), |update| drop(namespaces.apply(update)))
        .await?;
    // Most clusters have no Workspace kind. The API server checks RBAC before it looks for a kind, so most callers
    // would get Forbidden and not an empty list. Ask only if a rule needs Workspaces.
    if state.rules().iter().all(|rule| rule.matcher.workspace.is_none()) {
        return Ok(());
    }
    Query::metadata(WORKSPACE)
        .load(api, |one| one.labels().map(Some), |update| drop(state.workspaces.apply(update)))
        .await
}

pub async fn load_coverage(install: &Install, state: &mut State) -> api::Result<()> {
    let name = install.setting("webhook-configuration")?.unwrap_or(NAME.into());
    Query::one(CONFIGURATION, &name)
        .load(&install.api, Coverage::trim, |update| drop(state.coverage.apply(update)))
        .await
}

pub async fn load_pull_secrets(api: &Api, options: &Options, state: &mut State) -> api::Result<()> {
    let image = options.fixer_image.as_deref().unwrap_or_default();
    for name in &options.fixer_pull_secret {
        let secrets = state.pull_secrets.entry(name.clone()).or_default();
        let trim = |secret: &Object| Ok(pull_secret::has_login(secret, image).then_some(()));
        pull_secrets_named(name).load(api, trim, |update| drop(secrets.apply(update))).await?;
    }
    Ok(())
}

/// The Secrets of one name in all namespaces. RBAC allows this for that name alone.
pub fn pull_secrets_named(name: &str) -> Query {
    Query::all(pull_secret::SECRET).with_fields(format!("metadata.name={name}"))
}
