//! Where the caches come from. The webhook watches these sources, and `check` and `explain` load some of them once.

use common::{
    admission::CONFIGURATION,
    check::Install,
    cluster::{
        api,
        kind::{CLAIM, Kind, NAMESPACE, SECRET},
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
pub fn sources(configuration: &str, options: &Options) -> Vec<Source<State>> {
    let workspaces = Query::metadata(WORKSPACE).if_installed();
    let mut sources: Vec<Source<State>> = vec![
        Source::new(Query::all(INITIALIZER), |one| Ok(Some(Rules::new(one))), State::see_initializer),
        Source::plain(Query::all(CLAIM), Claim::trim, |state| &mut state.claims),
        Source::plain(Query::all(CLASS), |one| Class::read(one).map(Some), |state| &mut state.classes),
        Source::plain(Query::metadata(NAMESPACE), |one| Namespace::read(one).map(Some), |state| &mut state.namespaces),
        Source::plain(workspaces, |one| one.labels().map(Some), |state| &mut state.workspaces),
        Source::plain(Query::all(LIMIT_RANGE), limit_range::trim, |state| &mut state.floors),
        Source::plain(Query::one(CONFIGURATION, configuration), Coverage::trim, |state| &mut state.coverage),
    ];
    if let Some(image) = &options.fixer_image {
        sources.extend(options.fixer_pull_secret.iter().map(|name| pull_secrets(name.clone(), image.clone())));
    }
    sources
}

/// The Secrets of one name, in all namespaces, that have a login for the image. RBAC allows this for that name alone.
fn pull_secrets(name: String, image: String) -> Source<State> {
    Source::new(
        Query::all(SECRET).with_fields(format!("metadata.name={name}")),
        move |secret| Ok(pull_secret::has_login(secret, &image).then_some(())),
        move |state: &mut State, update| drop(state.pull_secrets.entry(name.clone()).or_default().apply(update)),
    )
}

/// Fills the caches of `kinds` as the installed webhook has them, but with the caller's rights.
pub async fn load(install: &Install, kinds: &[Kind], state: &mut State) -> api::Result<()> {
    let configuration = install.setting("webhook-configuration")?.unwrap_or(NAME.into());
    sources::load(&install.api, &sources(&configuration, &install.settings()?), kinds, state).await
}
