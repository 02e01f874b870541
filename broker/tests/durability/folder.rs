//! Folders that must be refused, and the size of one in use.

use std::fs;
use std::path::Path;

use serde_json::json;
use sqs_broker::Broker;

use crate::rig::{Rig, copy_files};

const FILE: &str = "broker.sqlite";

fn refusal(folder: &Path) -> String {
    Broker::builder().open(folder).unwrap_err().to_string()
}

#[tokio::test]
async fn a_folder_in_use_is_refused_until_its_broker_is_gone() {
    let Rig { broker, folder, .. } = Rig::new();
    assert!(refusal(folder.path()).contains("another broker has it open"));
    fs::remove_file(folder.path().join("lock")).unwrap();
    assert!(refusal(folder.path()).contains("another broker has it open"));
    drop(broker);
    assert!(Broker::builder().open(&folder).is_ok());
}

#[tokio::test]
async fn a_newer_or_damaged_file_is_refused_and_left_untouched() {
    const USER_VERSION: usize = 63;
    const APPLICATION_ID: usize = 68;
    type Harm = fn(&mut Vec<u8>);
    let flip_a_letter: Harm = |file| {
        let place = file.windows(8).position(|window| window == b"precious").unwrap();
        file[place] ^= 1;
    };
    let harms: [(Harm, &str); 6] = [
        (|file| file[USER_VERSION] = 4, "format 4, and this broker reads up to format 3"),
        (|file| file[APPLICATION_ID] = 0, "not a broker's file"),
        (|file| file.truncate(file.len() - 4096), "is damaged"),
        (|file| file[8192..].fill(0xAB), "is damaged"),
        (|file| *file = b"name,queue\n".repeat(100), "is damaged"),
        (flip_a_letter, "fails its checksum"),
    ];
    for (harm, expected) in harms {
        let rig = Rig::new();
        rig.create("jobs", json!({})).await;
        rig.send("jobs", "precious").await;
        let Rig { broker, folder, .. } = rig;
        drop(broker);
        let path = folder.path().join(FILE);
        let mut file = fs::read(&path).unwrap();
        harm(&mut file);
        fs::write(&path, &file).unwrap();

        let message = refusal(folder.path());
        assert!(message.contains(expected), "{expected:?} is not in {message:?}");
        assert!(message.contains(folder.path().to_str().unwrap()));
        assert!(fs::read(&path).unwrap() == file, "the file changed: {expected}");
    }
}

#[tokio::test]
async fn a_folder_that_has_lost_commits_is_refused_until_the_loss_is_accepted() {
    let rig = Rig::new();
    rig.create("jobs", json!({})).await;
    for body in ["first", "second", "third"] {
        rig.send("jobs", body).await;
    }
    let harms: [fn(&Path, &Path); 3] = [
        |_, log| fs::remove_file(log).unwrap(),
        |_, log| {
            let mut bytes = fs::read(log).unwrap();
            let middle = bytes.len() / 2;
            bytes[middle] ^= 1;
            fs::write(log, bytes).unwrap();
        },
        |file, log| {
            fs::remove_file(log).unwrap();
            fs::write(file, "").unwrap();
        },
    ];
    for harm in harms {
        let copy = tempfile::tempdir().unwrap();
        copy_files(rig.folder.path(), copy.path());
        let (file, log) = (copy.path().join(FILE), copy.path().join("broker.sqlite-wal"));
        harm(&file, &log);
        let contents = || [&file, &log].map(|path| fs::read(path).unwrap_or_default());
        let before = contents();

        let message = refusal(copy.path());
        assert!(message.contains("of 4 commits"), "{message}");
        assert!(contents() == before);
        fs::remove_file(copy.path().join("commits")).unwrap();
        assert!(Broker::builder().open(&copy).is_ok());
    }
}

#[tokio::test]
async fn the_file_shrinks_again_after_a_burst() {
    let rig = Rig::new();
    rig.create("jobs", json!({})).await;
    for _ in 0..40 {
        rig.send("jobs", &"x".repeat(1 << 20)).await;
    }
    let size = || fs::metadata(rig.folder.path().join(FILE)).unwrap().len();
    assert!(size() > 30 << 20);

    rig.on("jobs", "PurgeQueue", json!({})).await;
    // Space is given back in a step after each commit, and in more steps while nothing else waits.
    for round in 0..200 {
        rig.on("jobs", "TagQueue", json!({"Tags": {"round": round.to_string()}})).await;
    }
    assert!(size() < 6 << 20, "{} bytes", size());
}
