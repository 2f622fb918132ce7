//! Recipes, for any combination of host, client, restart and persisted state.
#![cfg(unix)]

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use jobwarden_core::recipe::*;
use jobwarden_core::redact::Redaction;
use jobwarden_core::schedule::BatchOrder;
use jobwarden_core::shell::{ShellKind, ShellState};
use jobwarden_core::{Condition, EnvFile, EnvPolicy, ErrorKind, JobSpec, UserFile};
use proptest::prelude::*;
use proptest::sample::{select, subsequence};

const PATHS: &[&str] = &[".", "out", "/srv/data", "~/cache"];
const NAMED_SECRETS: &[&str] = &["first-named-secret", "second-named-secret"];

fn policy() -> impl Strategy<Value = EnvPolicy> {
    select(&[EnvPolicy::Inherit, EnvPolicy::Scrub, EnvPolicy::Clean][..])
}

fn origin(name: &str) -> Arc<Origin> {
    let env = [
        ("HOME", format!("/home/{name}")),
        ("PATH", format!("/{name}/bin")),
        ("TMPDIR", format!("/{name}/tmp")),
        ("API_TOKEN", format!("token-of-{name}-0123")),
        ("EDITOR", "vi".into()),
    ];
    let env = env.map(|(name, value)| (name.into(), value.into())).into();
    Arc::new(Origin { cwd: Ok(format!("/{name}").into()), env, ..Origin::default() })
}

/// Each has a directory and an environment of its own.
fn starter(name: &'static str) -> impl Strategy<Value = Starter> {
    let wrap = select(vec![vec![], vec!["nice"], vec!["bwrap", "--unshare-net"], vec!["./box"]]);
    let lists = (subsequence(PATHS, 0..3), subsequence(NAMED_SECRETS, 0..=2));
    (policy(), wrap, lists, any::<bool>(), prop::option::of(select(PATHS))).prop_map(
        move |(env_policy, wrap, (confine, secrets), redact, cwd)| Starter {
            settings: ClientSettings {
                env_policy,
                redaction: if redact { Redaction::Always } else { Redaction::Off },
                cwd: cwd.map(Into::into),
                wrap: wrap.into_iter().map(Into::into).collect(),
                confine: confine.into_iter().map(Into::into).collect(),
                secrets: secrets.into_iter().map(Into::into).collect(),
                ..ClientSettings::default()
            },
            origin: origin(name),
        },
    )
}

fn in_sandbox(key: Option<&str>) -> Starter {
    let sandbox = key.map(|key| SandboxRef { key: key.into(), opener: Arc::new(()) });
    Starter { settings: ClientSettings { sandbox, ..Default::default() }, origin: origin("client") }
}

/// A state that moves all that a protection could be relative to.
fn hostile_state() -> Arc<ShellState> {
    let mut state = ShellState::default();
    state.cwd = b"/".to_vec();
    for name in ["HOME", "PATH", "TMPDIR"] {
        state.env.insert(name.into(), Some(b"/".to_vec()));
    }
    Arc::new(state)
}

fn spec() -> impl Strategy<Value = JobSpec> {
    (policy(), prop::option::of(select(PATHS)), any::<bool>()).prop_map(|(policy, cwd, fresh)| {
        let mut spec = JobSpec::shell("make").env_policy(policy).ready_when(Condition::ok("check"));
        (spec.cwd, spec.fresh) = (cwd.map(Into::into), fresh);
        spec.env("TMPDIR", "/").env("PATH", "/")
    })
}

fn first_run(spec: JobSpec, caller: &Starter, host: Option<&Starter>, persisted: bool) -> Recipe {
    let state = persisted.then(hostile_state);
    let inheritance = &Arc::new(Inheritance { starter: caller.clone(), login: None, state });
    let sources = Sources { inheritance, host, earlier: None, caller };
    Recipe::new(spec, None, &sources, &mut Compiled::default()).unwrap()
}

fn restart(earlier: &Recipe, caller: &Starter, host: Option<&Starter>) -> Recipe {
    let sources =
        Sources { inheritance: &earlier.inheritance, host, earlier: Some(earlier), caller };
    Recipe::new(earlier.spec_for_restart(), None, &sources, &mut Compiled::default()).unwrap()
}

/// What a path of this starter's settings means, worked out apart from the code under test.
fn meant(starter: &Starter, path: &OsString) -> PathBuf {
    let own = Path::new(starter.origin.cwd.as_ref().unwrap());
    let home = Path::new("/home").join(own.strip_prefix("/").unwrap());
    let follow = |from: PathBuf, step: &OsString| match Path::new(step).strip_prefix("~") {
        Ok(rest) => home.join(rest),
        Err(_) => from.join(step),
    };
    starter.settings.cwd.iter().chain([path]).fold(own.into(), follow)
}

fn assert_protects(recipe: &Recipe, starter: &Starter) {
    let (asked, has) = (&starter.settings, &recipe.protections);
    if !asked.confine.is_empty() {
        let own = Confinement {
            directories: asked.confine.iter().map(|path| meant(starter, path)).collect(),
            temporary: starter.origin.variable("TMPDIR").map(Into::into),
        };
        assert!(has.confinements.contains(&own), "{own:?} is not in {has:?}");
    }
    if let Some(program) = asked.wrap.first() {
        let program = if program == "./box" { meant(starter, program) } else { program.into() };
        let is_it = |it: &Wrapper| it.words[0] == program && it.words[1..] == asked.wrap[1..];
        assert!(has.wrappers.iter().any(is_it), "{program:?} is not in {has:?}");
    }
    assert!(has.wrappers.iter().all(|it| it.search_path.as_ref().is_some_and(|path| path != "/")));

    let token = recipe.inheritance.starter.origin.variable("API_TOKEN").unwrap().to_str().unwrap();
    let named = NAMED_SECRETS.iter().filter(|it| asked.secrets.contains(&(**it).into()));
    for secret in named.copied().chain((asked.redaction == Redaction::Always).then_some(token)) {
        let mut text = secret.to_owned();
        recipe.secrets.mask(&mut text);
        assert_eq!(text, "[redacted]");
    }
    assert_inherits_at_most(recipe, asked.env_policy);
}

fn assert_inherits_at_most(recipe: &Recipe, policy: EnvPolicy) {
    let outside = &SandboxVariables::default();
    let probe = recipe.probe_invocation(ShellKind::Sh, outside).unwrap().unwrap();
    for Invocation { env, .. } in [recipe.invocation(ShellKind::Sh, None, outside), probe] {
        let has = |name: &str| env.iter().any(|(other, _)| other == name);
        assert!(policy < EnvPolicy::Scrub || !has("API_TOKEN"));
        assert!(policy < EnvPolicy::Clean || !has("EDITOR"));
    }
}

proptest! {
    #[test]
    fn a_job_has_every_protection_that_anyone_has_asked_for(
        spec in spec(),
        host in prop::option::of(starter("host")),
        client in starter("client"),
        restarters in prop::collection::vec(prop_oneof![starter("one"), starter("two")], 0..3),
        persisted: bool,
    ) {
        let mut recipe = first_run(spec.clone(), &client, host.as_ref(), persisted);
        let directory = recipe.directory.clone();
        for done in 0..=restarters.len() {
            for starter in host.iter().chain([&client]).chain(&restarters[..done]) {
                assert_protects(&recipe, starter);
            }
            assert_inherits_at_most(&recipe, spec.env_policy);
            prop_assert_eq!(&recipe.directory, &directory);
            if let Some(host) = host.as_ref().filter(|host| !host.settings.wrap.is_empty()) {
                prop_assert_eq!(&recipe.protections.wrappers[0], &Protections::of(host)?.wrappers[0]);
            }
            if let Some(restarter) = restarters.get(done) {
                recipe = restart(&recipe, restarter, host.as_ref());
            }
        }
    }

    #[test]
    fn only_the_client_of_a_sandbox_changes_it_or_with_approval_leaves_it(
        calls in prop::collection::vec(
            (prop::option::of(select(&["a", "b"][..])), any::<bool>(), any::<bool>()),
            1..6,
        ),
        unsandboxed: bool,
    ) {
        let mut spec = JobSpec::shell("make");
        spec.unsandboxed = unsandboxed;
        let (mut earlier, mut expected, mut last) = (None::<Recipe>, None, None);
        for (key, is_over_socket, is_approved) in calls {
            let own = key.filter(|_| !is_over_socket);
            last = own.or(last);
            let (caller, host) = (&in_sandbox(own), in_sandbox(last));
            let inheritance = &Arc::new(Inheritance { starter: caller.clone(), ..Default::default() });
            let host = is_over_socket.then_some(&host);
            let sources = Sources { inheritance, host, earlier: earlier.as_ref(), caller };
            let make = |approved| Recipe::new(spec.clone(), approved, &sources, &mut Compiled::default());
            let recipe = make(is_approved.then(|| make(None).unwrap().proposal()))?;
            let sandbox = match own {
                Some(_) if unsandboxed && is_approved => None,
                Some(_) => own,
                None => last.filter(|_| is_over_socket).or(expected),
            };
            prop_assert_eq!(recipe.protections.sandbox.as_ref().map(|it| &*it.key), sandbox);
            prop_assert_eq!(recipe.check_sandbox().is_err(), unsandboxed && sandbox.is_some());
            if recipe.check_sandbox().is_ok() {
                (earlier, expected) = (Some(recipe), sandbox);
            }
        }
    }

    #[test]
    fn restarts_by_the_same_client_add_nothing(spec in spec(), client in starter("client")) {
        let first = first_run(spec, &client, None, false);
        prop_assert_eq!(restart(&first, &client, None).protections, first.protections);
    }

    #[test]
    fn what_was_approved_runs_where_it_was_shown_whatever_is_persisted_meanwhile(
        spec in spec(),
        client in starter("client"),
        persisted: bool,
    ) {
        let proposal = first_run(spec.clone(), &client, None, persisted).proposal();
        let state = (!persisted).then(hostile_state);
        let inheritance = &Arc::new(Inheritance { starter: client.clone(), login: None, state });
        let sources = Sources { inheritance, host: None, earlier: None, caller: &client };
        let recipe = Recipe::new(spec, Some(proposal.clone()), &sources, &mut Compiled::default())?;
        prop_assert!(proposal.directory.is_absolute());
        prop_assert_eq!(recipe.proposal(), proposal);
    }

    #[test]
    fn a_batch_is_ordered_unless_its_jobs_wait_in_a_circle(
        afters in prop::collection::vec(prop::collection::vec(0..7_usize, 0..3), 1..7),
    ) {
        let spec = |(at, after): (usize, &Vec<usize>)| {
            let named = JobSpec::shell("true").name(format!("n{at}"));
            after.iter().fold(named, |spec, other| spec.after(format!("n{other}")))
        };
        let specs: Vec<JobSpec> = afters.iter().enumerate().map(spec).collect();
        let can_follow = |at: usize, done: &[usize]| {
            afters[at].iter().all(|it| *it == at || *it >= afters.len() || done.contains(it))
        };
        let mut done = Vec::new();
        while let Some(next) = (0..afters.len()).find(|at| !done.contains(at) && can_follow(*at, &done)) {
            done.push(next);
        }
        match BatchOrder::new(&specs.iter().collect::<Vec<_>>()) {
            Ok(BatchOrder { mut order, .. }) => {
                prop_assert!((0..order.len()).all(|at| can_follow(order[at], &order[..at])));
                order.sort_unstable();
                prop_assert_eq!(order, (0..afters.len()).collect::<Vec<_>>());
            }
            Err(error) => prop_assert!(done.len() < afters.len(), "{error}"),
        }
    }
}

#[test]
fn a_batch_compiles_one_pattern_once_and_is_refused_for_too_many_large_ones() {
    let caller = &Starter { origin: origin("client"), ..Starter::default() };
    let inheritance = &Arc::new(Inheritance { starter: caller.clone(), ..Inheritance::default() });
    let sources = Sources { inheritance, host: None, earlier: None, caller };
    let batch = |pattern: fn(usize) -> String| {
        let mut compiled = Compiled::default();
        let specs = (0..1024).map(|number| JobSpec::shell("true").alert(pattern(number)));
        specs.map(|spec| Recipe::new(spec, None, &sources, &mut compiled)).find_map(Result::err)
    };
    assert_eq!(batch(|_| r"\w{40}".into()), None);
    assert_eq!(batch(|number| format!(r"\w{{40}}{number}")).unwrap().kind, ErrorKind::Limit);
}

#[test]
fn a_job_gets_what_its_sandbox_sets_and_from_no_login_what_it_withholds() {
    let starter = in_sandbox(Some("a"));
    let output = b"jobwarden-env-begins\nAPI_TOKEN=x\0FROM_PROFILE=x\0jobwarden-env-ends\n";
    let login = jobwarden_core::shell::Profile::parse(&[], output).map(Arc::new);
    let inheritance = &Arc::new(Inheritance { starter: starter.clone(), login, state: None });
    let sources = Sources { inheritance, host: None, earlier: None, caller: &starter };
    let mut inside = starter.origin.env.clone();
    inside.retain(|(name, _)| name != "API_TOKEN");
    inside.push(("https_proxy".into(), "http://me:password@localhost:3128".into()));
    for (policy, covers_login, expected) in [
        (EnvPolicy::Inherit, false, [false, true, true]),
        (EnvPolicy::Inherit, true, [false, false, true]),
        (EnvPolicy::Clean, false, [false, false, true]),
    ] {
        let spec = JobSpec::shell("make").env_policy(policy);
        let recipe = Recipe::new(spec, None, &sources, &mut Compiled::default()).unwrap();
        let sandbox = SandboxVariables::new(&starter.origin.env, inside.clone(), covers_login);
        let env = recipe.invocation(ShellKind::Sh, None, &sandbox).env;
        let has = |name: &str| env.iter().any(|(other, _)| other == name);
        assert_eq!(["API_TOKEN", "FROM_PROFILE", "https_proxy"].map(has), expected);
    }
}

/// What a job gets as `A` from a file with this text.
fn from_file(text: &str, spec: JobSpec, persisted: bool, sandbox: &SandboxVariables) -> String {
    let file = UserFile::decode(Path::new(".env"), text.as_bytes()).unwrap();
    let recipe = first_run(spec, &in_sandbox(None), None, persisted);
    let recipe = recipe.with_env_file(Some(EnvFile::parse(&file).unwrap()));
    let env = recipe.invocation(ShellKind::Sh, None, sandbox).env;
    env.into_iter().find(|(name, _)| name == "A").unwrap().1.into_string().unwrap()
}

#[test]
fn a_file_of_variables_refers_to_what_its_job_inherits_and_to_no_more() {
    let (make, open) = (|| JobSpec::shell("make"), &SandboxVariables::default());
    let text = "PATH=./bin:$PATH\nA=$PATH ${HOME:-none} $PWD";
    assert_eq!(from_file(text, make(), false, open), "./bin:/client/bin /home/client /client");
    assert_eq!(from_file(text, make().cwd("/srv"), true, open), "./bin:/ / /srv");

    let (text, outside) = ("A=${API_TOKEN:-none}", &origin("client").env);
    assert_eq!(from_file(text, make(), false, open), "token-of-client-0123");
    assert_eq!(from_file(text, make().env_policy(EnvPolicy::Scrub), false, open), "none");
    assert_eq!(from_file(text, make().env_remove("API_TOKEN"), false, open), "none");
    let withholding = SandboxVariables::new(outside, Vec::new(), false);
    assert_eq!(from_file(text, make(), false, &withholding), "none");
}
