//! `scrub --write`, and the locks that stop it.

use std::fs;
use std::time::{Duration, SystemTime};

use jiff::{SignedDuration, Timestamp};

use super::support::*;

const STACK: &str = ".pulumi/stacks/shop/prod.json";
const LOCK: &str = ".pulumi/locks/organization/shop/prod/1234.json";

fn lock_taken(hours_ago: i64) -> String {
    let time = Timestamp::now() - SignedDuration::from_hours(hours_ago);
    format!(r#"{{"pid":1,"username":"CANARY","hostname":"CANARY","timestamp":"{time}"}}"#)
}

#[test]
fn the_file_is_replaced_and_each_backup_is_kept() {
    let folder = Folder::with("s.json.bak", "Pulumi's own");
    for round in 1..=3 {
        folder.put("s.json", EXPORT);
        let run = folder.run(&["scrub", "--write", "s.json"]);
        run.ends(
            0,
            &[
                "backup: ",
                "the backup and Pulumi's history still hold the secrets",
            ],
        );
        assert_eq!(run.text(), "");
        assert_eq!(folder.get("s.json"), SCRUBBED.as_bytes());
        assert_eq!(folder.backups().len(), round);
    }
    assert_eq!(folder.list("", ""), ["s.json", "s.json.bak"]);
    assert_eq!(folder.get("s.json.bak"), b"Pulumi's own");
    assert!(
        folder
            .backups()
            .iter()
            .all(|backup| fs::read(backup).unwrap() == EXPORT.as_bytes())
    );
    assert_eq!(folder.findings("s.json"), [""; 0]);
}

#[test]
fn a_clean_file_is_not_touched() {
    let folder = Folder::with("s.json.gz", gzip(SCRUBBED.as_bytes()));
    let modified = || {
        fs::metadata(folder.path("s.json.gz"))
            .unwrap()
            .modified()
            .unwrap()
    };
    let before = modified();
    (folder.run(&["scrub", "--write", "s.json.gz"])).ends(0, &["nothing to remove"]);
    assert_eq!(modified(), before);
    assert_eq!(folder.list("", ""), ["s.json.gz"]);
}

#[test]
fn a_folder_has_its_states_scrubbed_and_its_sources_reported() {
    let folder = Folder::with(STACK, checkpoint(EXPORT));
    folder.put(".terraform/terraform.tfstate", CACHE);
    folder.put("main.tf", MAIN_TF);
    (folder.run(&["scrub", "--write", "."])).ends(1, &["removed 9", "nulled 2", "only reported"]);
    assert_eq!(folder.get(STACK), checkpoint(SCRUBBED).as_bytes());
    let left = folder.run(&["check", "--json"]).fields(&["path"]);
    assert!(
        left.iter().all(|path| path.ends_with("main.tf")),
        "{left:?}"
    );
    let again = folder.run(&["scrub", "--write", "."]);
    assert!(
        !again
            .ends(1, &["nothing to remove from 2 files"])
            .stderr
            .contains("prod.json")
    );
    assert_eq!(folder.backups().len(), 2);
}

#[test]
fn with_no_place_for_a_backup_the_file_is_left() {
    let folder = Folder::with("s.json", EXPORT);
    let mut scrub = folder.state(&["scrub", "--write", "s.json"]);
    scrub.envs(["XDG_DATA_HOME", "LOCALAPPDATA"].map(|name| (name, folder.path("s.json"))));
    Run::of(scrub.spawn().unwrap()).ends(1, &["backup cannot be written", "XDG_DATA_HOME"]);
    assert_eq!(folder.get("s.json"), EXPORT.as_bytes());
    assert_eq!(folder.list("", ""), ["s.json"]);
}

#[test]
fn a_lock_is_reported_with_its_age_and_its_command() {
    let folder = Folder::with(STACK, checkpoint(SCRUBBED));
    folder.put(LOCK, lock_taken(5));
    for path in [".", STACK] {
        let run = folder.run(&["check", "--json", path]);
        let expected = "lock notice pulumi cancel --stack organization/shop/prod";
        assert_eq!(
            run.ends(1, &[]).fields(&["key", "rank", "command"]),
            [expected]
        );
        let age = run.json()["findings"][0]["age_seconds"].as_u64().unwrap();
        assert_eq!(age / 3600, 5);
    }
    assert!(
        folder
            .run(&["check", "."])
            .text()
            .contains("locked for 5 hours")
    );
}

#[test]
fn a_locked_stack_is_refused_and_stays_locked() {
    let plain = checkpoint(EXPORT).into_bytes();
    for (stack, bytes, lock, content) in [
        (STACK, &plain, LOCK, lock_taken(9000)),
        (STACK, &plain, LOCK, "CANARY, not JSON".to_owned()),
        (&format!("{STACK}.gz"), &gzip(&plain), LOCK, lock_taken(-1)),
        (&format!("{STACK}.zst"), &zstd(&plain), LOCK, lock_taken(0)),
        (
            ".pulumi/stacks/a.b.json",
            &plain,
            ".pulumi/locks/a.b/any",
            String::new(),
        ),
    ] {
        let folder = Folder::with(stack, bytes);
        folder.put(lock, &content);
        let (inside, name) = stack.rsplit_once('/').unwrap();
        let mut from_inside = folder.state(&["scrub", "--write", "--all-providers", name]);
        let child = from_inside
            .current_dir(folder.path(inside))
            .spawn()
            .unwrap();
        Run::of(child).ends(1, &["is locked", "pulumi cancel --stack"]);
        assert_eq!(&folder.get(stack), bytes);
        assert_eq!(folder.get(lock), content.as_bytes());
        assert_eq!(folder.list(inside, ""), [name]);
        assert!(folder.backups().is_empty());
        // Printing changes nothing, so a lock does not stop it.
        folder.run(&["scrub", stack]).ends(0, &[]);
    }
}

#[test]
fn only_that_stacks_lock_counts() {
    let folder = Folder::with(STACK, checkpoint(EXPORT));
    for other in [
        "organization/shop/prod2/1.json",
        "organization/shop/pro/1.json",
        "organization/shop2/prod/1.json",
        "organization/shop/prod/1.json.attrs",
        "organization/shop/prod/folder/1.json",
        "prod/1.json",
    ] {
        folder.put(&format!(".pulumi/locks/{other}"), lock_taken(1));
    }
    folder.run(&["scrub", "--write", STACK]).ends(0, &[]);
    assert_eq!(folder.findings(STACK), [""; 0]);
}

#[test]
fn a_scrub_never_changes_which_of_a_stacks_files_is_the_newest() {
    let (plain, packed) = (checkpoint(EXPORT), gzip(checkpoint(EXPORT).as_bytes()));
    let twin = format!("{STACK}.gz");
    for (stale, current) in [(STACK, &*twin), (&twin, STACK)] {
        for target in [".", stale] {
            let folder = Folder::with(STACK, &plain);
            folder.put(&twin, &packed);
            for (name, hours) in [(stale, 2), (current, 1)] {
                let file = fs::File::options()
                    .write(true)
                    .open(folder.path(name))
                    .unwrap();
                file.set_modified(SystemTime::now() - Duration::from_hours(hours))
                    .unwrap();
            }
            folder
                .run(&["scrub", "--write", target])
                .ends(0, &["removed 9"]);
            let modified = |name| folder.path(name).metadata().unwrap().modified().unwrap();
            assert!(modified(stale) < modified(current));
        }
    }
}

#[test]
fn a_hard_link_that_keeps_the_secrets_is_mentioned() {
    let folder = Folder::with("s.json", EXPORT);
    fs::hard_link(folder.path("s.json"), folder.path("other")).unwrap();
    folder
        .run(&["scrub", "--write", "s.json"])
        .ends(0, &["hard link"]);
}

#[cfg(unix)]
mod unix {
    use std::fs::Permissions;
    use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};

    use super::*;

    #[test]
    fn the_mode_and_owner_are_kept_and_the_backup_is_private() {
        for mode in [0o600, 0o640, 0o444, 0o666] {
            let folder = Folder::with("s.json", EXPORT);
            let path = folder.path("s.json");
            // This takes effect for root alone.
            let _ = chown(&path, Some(1234), Some(5678));
            fs::set_permissions(&path, Permissions::from_mode(mode)).unwrap();
            let access = |name: &str| {
                let file = fs::metadata(folder.path(name)).unwrap();
                (file.mode() & 0o7777, file.uid(), file.gid())
            };
            let before = access("s.json");
            folder.run(&["scrub", "--write", "s.json"]).ends(0, &[]);
            assert_eq!(access("s.json"), before);
            assert_eq!(
                folder.backups()[0].metadata().unwrap().mode() & 0o7777,
                0o600
            );
        }
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn an_acl_is_kept_and_none_is_inherited_from_the_folder() {
        use rustix::fs::{XattrFlags, getxattr, setxattr};

        const ACCESS: &str = "system.posix_acl_access";
        // The owner and the user 0 may read and write, and the group may do nothing.
        let entries: [(u16, u16, u32); 5] =
            [(1, 6, !0), (2, 6, 0), (4, 0, !0), (16, 6, !0), (32, 0, !0)];
        let mut acl = 2_u32.to_le_bytes().to_vec();
        for (tag, rights, id) in entries {
            acl.extend(
                [
                    &tag.to_le_bytes()[..],
                    &rights.to_le_bytes(),
                    &id.to_le_bytes(),
                ]
                .concat(),
            );
        }
        for (holder, attribute, expected) in [
            ("s.json", ACCESS, Some(&acl[..])),
            ("", "system.posix_acl_default", None),
        ] {
            let folder = Folder::with("s.json", EXPORT);
            setxattr(folder.path(holder), attribute, &acl, XattrFlags::empty()).unwrap();
            folder
                .run(&["scrub", "--write", "s.json"])
                .ends(0, &["removed 9"]);
            let mut buffer = [0; 256];
            let length = getxattr(folder.path("s.json"), ACCESS, &mut buffer[..]).ok();
            assert_eq!(length.map(|length| &buffer[..length]), expected);
        }
    }

    #[test]
    fn a_link_stays_a_link_and_leads_to_its_stacks_lock() {
        let folder = Folder::with(STACK, checkpoint(EXPORT));
        symlink(STACK, folder.path("link")).unwrap();
        folder.put(LOCK, lock_taken(1));
        folder
            .run(&["scrub", "--write", "link"])
            .ends(1, &["is locked"]);

        fs::remove_file(folder.path(LOCK)).unwrap();
        folder.run(&["scrub", "--write", "link"]).ends(0, &[]);
        assert!(folder.path("link").is_symlink());
        assert_eq!(folder.get(STACK), checkpoint(SCRUBBED).as_bytes());
    }
}
