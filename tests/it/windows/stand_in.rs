//! The stand-in's files, and the folders that it gives the real `az`.

use std::path::Path;

use kit::*;

#[test]
fn it_has_the_files_of_the_real_az_and_go_autorest_finds_them() {
    let (sandbox, _az) = laptop();
    let exec = sandbox.exec([]);
    let folders = Vec::from_iter(std::env::split_paths(exec.cmd.var("AzureCLIPath").unwrap()));
    assert_eq!(
        folders[0],
        Path::new(exec.cmd.var("AZBROKER_STAND_IN").unwrap())
    );
    assert_eq!(folders.len(), 2, "the backstop follows");
    for folder in &folders {
        let has = |name| folder.join(name).exists();
        assert_eq!(["az", "az.cmd", "az.exe"].map(has), [true, true, false]);
    }
}

#[test]
fn it_works_from_a_folder_whose_name_no_batch_file_can_hold() {
    let ((sandbox, _az), stage) = (laptop(), Stage::open());
    let moved = sandbox.write("José 100%/azbroker.exe", std::fs::read(azbroker()).unwrap());
    let mut command = sandbox.program(moved);
    let exec = Exec::meet(
        Process::spawn(command.args(["exec", "--"]).args(stage.command())),
        stage,
    );
    assert_eq!(az(&exec, "account show").json()["id"], SUBSCRIPTION);
    exec.finish(0).success();
    wait_until("an empty temporary folder", || {
        sandbox.path("tmp").read_dir().unwrap().count() == 0
    });
}

#[test]
fn a_line_end_reaches_the_stand_in_from_exec_and_is_explained_where_the_real_az_is_a_batch_file() {
    let (sandbox, _az) = laptop();
    let query = [
        "exec", "--", "az", "account", "show", "-o", "tsv", "--query", "\nid",
    ];
    assert_eq!(sandbox.run(query).success().stdout.trim(), SUBSCRIPTION);

    sandbox
        .run(["__as", "az", "version", "a\nb"])
        .exits(1)
        .says(&["line end"]);
}
