//! LeRobot datasets, as a policy receives them.

use serde_json::Value;

use crate::python::with_policy;
use crate::support::{Scratch, assert_near, can_run, fixture, items, number, read_json};

const LOGGER: &str = "
def infer(observation):
    means = [image.mean((0, 1)).tolist() for image in observation['images']]
    print(json.dumps({**observation, 'images': means, 'state': observation['state'].tolist()}), file=open('seen.jsonl', 'a'))
    return [0]";

fn observations(dataset: &str, samples: usize) -> Vec<Value> {
    let (scratch, model) = with_policy(LOGGER);
    let flags = format!("--dataset @{dataset} --lengths 16 --samples {samples} --repeats 1 --warmup 0");
    let label = &scratch.run(&format!("run {model} {flags} --json")).exits(0).json()["policy"];
    let seen = scratch.json_lines("seen.jsonl");
    assert_eq!(
        [&label["cameras"], &label["state_size"]],
        ["images", "state"].map(|key| items(&seen[0][key]).len())
    );
    seen
}

#[test]
fn version_3_matches_lerobot() {
    if !can_run("ffmpeg", &["-version"]) {
        return;
    }
    let seen = observations("lerobot-dataset", 30);
    for frame in items(&read_json(fixture("lerobot-dataset/expected.json"))["frames"]) {
        let has_its_state = |seen: &&Value| {
            items(&seen["state"])
                .iter()
                .zip(items(&frame["state"]))
                .all(|(a, b)| (number(a) - number(b)).abs() < 1e-4)
        };
        let seen = seen.iter().find(has_its_state).unwrap();
        assert!(
            seen["instruction"]
                .as_str()
                .unwrap()
                .starts_with(frame["task"].as_str().unwrap().trim_end_matches('.'))
        );
        assert_eq!(items(&seen["images"]).len(), 2);
        for (means, expected) in
            items(&seen["images"]).iter().zip(frame["mean_rgb"].as_object().unwrap().values())
        {
            items(means)
                .iter()
                .zip(items(expected))
                .for_each(|(mean, expected)| assert_near(mean, number(expected), 3.0));
        }
    }
}

#[test]
fn version_2_with_stored_images_is_read() {
    let seen = observations("lerobot-dataset-v2", 6);
    assert_eq!(
        seen.iter().map(|seen| seen["state"].to_string()).collect::<std::collections::HashSet<_>>().len(),
        6
    );
    for seen in seen {
        let (episode, frame) = (number(&seen["state"][0]), number(&seen["state"][1]));
        assert_eq!(items(&seen["images"]).len(), 1);
        // So small a frame feels the sensor noise in its mean.
        assert_near(&seen["images"][0][0], 100.0 * episode + 10.0 * frame, 4.9);
        assert!(
            seen["instruction"]
                .as_str()
                .unwrap()
                .starts_with(["open the door", "wipe the desk"][episode as usize])
        );
    }
}

#[test]
fn what_is_missing_is_named() {
    let mut scratch = Scratch::new();
    scratch.run("run --dataset @openvla").refuses(&["meta/info.json"]);
    scratch.variables.push(("PATH", String::new()));
    scratch.run("run --dataset @lerobot-dataset").refuses(&["ffmpeg was not found"]);
}
