//! Where the caches come from. The webhook watches these sources, and `check` and `explain` load some of them once.

use common::{
    admission::CONFIGURATION,
    check::Install,
    cluster::{
        api::{self, Api},
        cache::Update,
        kind::{CLAIM, Kind, NAMESPACE},
        object::Object,
        query::Query,
        sources::{self, Source},
    },
};

use crate::{
    model::{
        claim::{CLASS, Claim, Class},
        coverage::Coverage,
        initializer::INITIALIZER,
        limit_range::{self, LIMIT_RANGE},
        names::NAME,
        namespace::Namespace,
        pull_secret,
        rules::Rules,
    },
    plan::Options,
    state::{State, WORKSPACE},
};

/// `configuration` is the name of the MutatingWebhookConfiguration.
pub fn sources(configuration: &str) -> Vec<Source<State>> {
    vec![
        Source::new(Query::all(INITIALIZER), |one| Ok(Some(Rules::new(one))), State::see_initializer),
        Source::new(Query::all(CLAIM), Claim::trim, |state, update| drop(state.claims.apply(update))),
        Source::new(
            Query::all(CLASS),
            |one| Class::read(one).map(Some),
            |state, update| drop(state.classes.apply(update)),
        ),
        Source::new(
            Query::metadata(NAMESPACE),
            |one| Namespace::read(one).map(Some),
            |state, update| drop(state.namespaces.apply(update)),
        ),
        Source::new(
            Query::metadata(WORKSPACE).if_installed(),
            |one| one.labels().map(Some),
            |state, update| drop(state.workspaces.apply(update)),
        ),
        Source::new(Query::all(LIMIT_RANGE), limit_range::trim, |state, update| drop(state.floors.apply(update))),
        Source::new(Query::one(CONFIGURATION, configuration), Coverage::trim, |state, update| {
            drop(state.coverage.apply(update));
        }),
    ]
}

/// Fills the caches of `kinds` as the installed webhook has them, but with the caller's rights.
pub async fn load(install: &Install, kinds: &[Kind], state: &mut State) -> api::Result<()> {
    let configuration = install.setting("webhook-configuration")?.unwrap_or(NAME.into());
    sources::load(&install.api, &sources(&configuration), kinds, state).await
}

pub async fn load_pull_secrets(api: &Api, options: &Options, state: &mut State) -> api::Result<()> {
    let image = options.fixer_image.as_deref().unwrap_or_default();
    for name in &options.fixer_pull_secret {
        let secrets = state.pull_secrets.entry(name.clone()).or_default();
        let trim = |secret: &Object| Ok(pull_secret::has_login(secret, image).then_some(()));
        let see = |secret: &Object| drop(secrets.apply(Update::Listed(secret.seen(pull_secret::SECRET, &trim))));
        pull_secrets_named(name).for_each(api, see).await?;
    }
    Ok(())
}

/// The Secrets of one name in all namespaces. RBAC allows this for that name alone.
pub fn pull_secrets_named(name: &str) -> Query {
    Query::all(pull_secret::SECRET).with_fields(format!("metadata.name={name}"))
}
