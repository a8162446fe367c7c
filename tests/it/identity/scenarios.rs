//! Whose token `azbroker token` prints, for each set of variables, sign-in and running broker.

use kit::*;

use Outcome::*;

/// What a machine is signed in to before any variable is set. These are the tables' columns.
#[derive(Clone, Copy, Debug)]
enum SignIn {
    Nothing,
    /// `az` is signed in as a person who has two tenants.
    Az,
    /// `az` is signed in as application A.
    AzAsA,
    Azd,
    /// A virtual machine has a system-assigned identity and a user-assigned one.
    Vm,
    VmAndAz,
}

const COLUMNS: [SignIn; 6] = {
    use SignIn::*;
    [Nothing, Az, AzAsA, Azd, Vm, VmAndAz]
};

/// What the user sets in the shell. These are the tables' rows.
#[derive(Clone, Copy, Debug)]
enum Variables {
    Unset,
    SecretOfB,
    WrongSecretOfB,
    SecretWithoutIds,
    /// This is what CI sets when the secret's name is misspelt.
    BlankSecretOfB,
    AssertionOfB,
    UseMsi,
    AssignedId,
    UseMsiAndAssignedId,
    OtherTenant,
    OtherTenantsSubscription,
    AdminsAzFolder,
    ExpectPerson,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Outcome {
    Refused,
    Person,
    /// The same person in the other tenant.
    Guest,
    Admin,
    AppA,
    /// Application A in the other tenant.
    GuestA,
    AppB,
    System,
    Assigned,
}

type Table = [(Variables, [Outcome; COLUMNS.len()])];

#[rustfmt::skip]
const IN_A_PLAIN_SHELL: &Table = {
    use Variables::*;
    &[
        //                          Nothing  Az       AzAsA    Azd      Vm        VmAndAz
        (Unset,                    [Refused, Person,  AppA,    Person,  System,   Person]),
        (SecretOfB,                [AppB,    AppB,    AppB,    AppB,    AppB,     AppB]),
        (WrongSecretOfB,           [Refused, Refused, Refused, Refused, Refused,  Refused]),
        (SecretWithoutIds,         [Refused, Refused, Refused, Refused, Refused,  Refused]),
        (BlankSecretOfB,           [Refused, Person,  Refused, Person,  Refused,  Person]),
        (AssertionOfB,             [AppB,    AppB,    AppB,    AppB,    AppB,     AppB]),
        (UseMsi,                   [Refused, Person,  AppA,    Person,  System,   System]),
        (AssignedId,               [Refused, Person,  Refused, Person,  Assigned, Person]),
        (UseMsiAndAssignedId,      [Refused, Person,  Refused, Person,  Assigned, Assigned]),
        (OtherTenant,              [Refused, Guest,   GuestA,  Guest,   Refused,  Guest]),
        (OtherTenantsSubscription, [Refused, Guest,   Refused, Person,  System,   Guest]),
        (AdminsAzFolder,           [Admin,   Admin,   Admin,   Admin,   Admin,    Admin]),
        (ExpectPerson,             [Refused, Person,  Refused, Person,  Refused,  Person]),
    ]
};

/// The broker was started with no variables, and they are set afterwards.
#[rustfmt::skip]
const UNDER_A_BROKER: &Table = {
    use Variables::*;
    &[
        //                          Nothing  Az       AzAsA    Azd      Vm        VmAndAz
        (Unset,                    [Refused, Person,  AppA,    Person,  System,   Person]),
        (SecretOfB,                [AppB,    AppB,    AppB,    AppB,    AppB,     AppB]),
        // A secret rules out a person. With no id, it names no other application than the broker's.
        (SecretWithoutIds,         [Refused, Refused, AppA,    Refused, System,   Refused]),
        (BlankSecretOfB,           [Refused, Person,  Refused, Person,  Refused,  Person]),
        (AssertionOfB,             [AppB,    AppB,    AppB,    AppB,    AppB,     AppB]),
        (UseMsi,                   [Refused, Person,  AppA,    Person,  System,   Person]),
        (AssignedId,               [Refused, Person,  Refused, Person,  Assigned, Person]),
        (OtherTenant,              [Refused, Guest,   GuestA,  Guest,   Refused,  Guest]),
        (OtherTenantsSubscription, [Refused, Guest,   Refused, Person,  System,   Guest]),
        (AdminsAzFolder,           [Refused, Admin,   Admin,   Person,  System,   Admin]),
        (ExpectPerson,             [Refused, Person,  Refused, Person,  Refused,  Person]),
    ]
};

#[test]
fn in_a_plain_shell() {
    check(IN_A_PLAIN_SHELL, |sandbox, variables| {
        variables.set_in(sandbox);
        get_token(sandbox)
    });
}

#[test]
fn in_a_daemons_shell() {
    check(UNDER_A_BROKER, |sandbox, variables| {
        fix_port(sandbox);
        let _daemon = sandbox.serve();
        variables.set_in(sandbox.eval_env(&[]));
        get_token(sandbox)
    });
}

#[test]
fn inside_an_exec() {
    check(UNDER_A_BROKER, |sandbox, variables| {
        let exec = sandbox.exec(["--lazy"]);
        let pairs = variables.pairs(sandbox);
        let mut token = sandbox.command(["token", "--resource", VAULT]);
        finish(token.env_clear().envs(&exec.cmd.env).envs(pairs))
    });
}

/// Runs every cell on a machine of its own, and reports all the wrong ones together.
#[track_caller]
fn check(table: &Table, get_token: fn(&mut Sandbox, Variables) -> Output) {
    let mut wrong = String::new();
    for &(variables, row) in table {
        for (sign_in, expected) in COLUMNS.into_iter().zip(row) {
            let mut sandbox = Sandbox::new();
            let _mocks = sign_in.set_up(&mut sandbox);
            let output = get_token(&mut sandbox, variables);
            let (got, said) = (Outcome::of(&output), output.stderr);
            if got != expected {
                wrong +=
                    &format!("{variables:?} on {sign_in:?}: {got:?}, not {expected:?}\n{said}");
            }
        }
    }
    assert!(wrong.is_empty(), "\n{wrong}");
}

const ADMINS_FOLDER: &str = "admins-az";

impl SignIn {
    /// Every machine has `az` and `azd`. The mocks answer until the result is dropped.
    fn set_up(self, sandbox: &mut Sandbox) -> impl Sized + use<> {
        let (az, azd) = (sandbox.az(), sandbox.azd());
        let (entra, arm) = (Entra::start(), Arm::start());
        let imds = ManagedIdentity::imds([Identity::system(), Identity::assigned(1)]);
        sandbox.attach(&entra).attach(&arm);

        if matches!(self, Self::Vm | Self::VmAndAz) {
            sandbox.attach(&imds).set("AZBROKER_PLATFORM", "azure");
        }
        let person = Identity::person();
        match self {
            Self::Az | Self::VmAndAz => az.log_in_to([
                Account::new(SUBSCRIPTION, person.clone()),
                Account::new(OTHER_TENANT_SUBSCRIPTION, person.in_tenant(OTHER_TENANT)),
            ]),
            Self::AzAsA => az.log_in(Identity::app()),
            Self::Azd => azd.log_in(person),
            Self::Nothing | Self::Vm => {}
        }
        let admin = Account::new(SECOND_SUBSCRIPTION, Identity::other_person());
        az.log_in_at(&sandbox.path(ADMINS_FOLDER), admin);
        (az, azd, entra, arm, imds)
    }
}

impl Variables {
    fn set_in(self, sandbox: &mut Sandbox) {
        for (name, value) in self.pairs(sandbox) {
            sandbox.set(name, value);
        }
    }

    fn pairs(self, sandbox: &Sandbox) -> Vec<(&'static str, String)> {
        let b_with = |name, value: &str| {
            vec![
                ("ARM_TENANT_ID", TENANT.into()),
                ("ARM_CLIENT_ID", Identity::other_app().client_id),
                (name, value.into()),
            ]
        };
        let use_msi = ("ARM_USE_MSI", "true".into());
        let assigned_id = ("ARM_CLIENT_ID", Identity::assigned(1).client_id);
        match self {
            Self::Unset => vec![],
            Self::SecretOfB => b_with("ARM_CLIENT_SECRET", CLIENT_SECRET),
            Self::WrongSecretOfB => b_with("ARM_CLIENT_SECRET", "PLANTED-but-rotated"),
            Self::SecretWithoutIds => vec![("ARM_CLIENT_SECRET", CLIENT_SECRET.into())],
            Self::BlankSecretOfB => b_with("ARM_CLIENT_SECRET", ""),
            Self::AssertionOfB => b_with("ARM_OIDC_TOKEN", &assertion(300)),
            Self::UseMsi => vec![use_msi],
            Self::AssignedId => vec![assigned_id],
            Self::UseMsiAndAssignedId => vec![use_msi, assigned_id],
            Self::OtherTenant => vec![("ARM_TENANT_ID", OTHER_TENANT.into())],
            Self::OtherTenantsSubscription => {
                vec![("ARM_SUBSCRIPTION_ID", OTHER_TENANT_SUBSCRIPTION.into())]
            }
            Self::AdminsAzFolder => {
                let folder = sandbox.path(ADMINS_FOLDER).display().to_string();
                vec![("AZURE_CONFIG_DIR", folder)]
            }
            Self::ExpectPerson => vec![("AZBROKER_EXPECT_PRINCIPAL", Identity::person().object_id)],
        }
    }
}

impl Outcome {
    /// A refusal counts only if it exits with 1, prints no token and suggests a fix.
    #[track_caller]
    fn of(output: &Output) -> Self {
        if output.code != Some(0) {
            assert_eq!(output.clone().exits(1).says(&["fix"]).stdout, "");
            return Refused;
        }
        let claims = Claims::of(&output.stdout);
        let known = [
            (Person, Identity::person()),
            (Guest, Identity::person().in_tenant(OTHER_TENANT)),
            (Admin, Identity::other_person()),
            (AppA, Identity::app()),
            (GuestA, Identity::app().in_tenant(OTHER_TENANT)),
            (AppB, Identity::other_app()),
            (System, Identity::system()),
            (Assigned, Identity::assigned(1)),
        ];
        let found = known.into_iter().find(|(_, identity)| claims.is(identity));
        found.unwrap_or_else(|| panic!("unknown: {claims:?}")).0
    }
}
