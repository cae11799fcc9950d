//! What only shows from inside the engine.

use std::sync::atomic::{AtomicUsize, Ordering};

use super::device::Hardware;
use super::*;
use strum::VariantArray;

fn preset(name: &str) -> Design {
    (presets().find(|preset| preset.name == name).unwrap().design)().unwrap()
}

fn request(model: &str) -> ModelRequest {
    ModelRequest { model: model.into(), longest_instruction_tokens: 128, ..ModelRequest::default() }
}

fn fixture(name: &str) -> ModelRequest {
    request(&format!("{}/../../tests/fixtures/{name}", env!("CARGO_MANIFEST_DIR")))
}

fn pipeline(request: &ModelRequest) -> Pipeline<Flex> {
    let families::Found { design, source, .. } =
        families::find(request, Purpose::Timing, &|_| Ok(()), &Silent).unwrap();
    Build { design, source: &source, precision: Precision::F32, request }
        .pipeline(&Default::default(), None)
        .unwrap()
}

/// Calls back at the end of every stage.
struct Watcher<F>(F);

impl<F: FnMut(Stage)> StageSink for Watcher<F> {
    fn end(&mut self, stage: Stage) {
        self.0(stage);
    }

    fn end_named(&mut self, _: &str) {}

    fn mark(&mut self, _: Mark) {}
}

fn step(model: &mut dyn Model, on_stage_end: impl FnMut(Stage)) -> Prediction {
    try_step(model, on_stage_end).unwrap()
}

fn try_step(model: &mut dyn Model, on_stage_end: impl FnMut(Stage)) -> Result<Prediction> {
    let frame = Frame { width: 64, height: 48, rgb: (0..64 * 48 * 3).map(|place| place as u8).collect() };
    let images = vec![frame; model.design().knobs.cameras];
    let state = vec![0.5; model.design().state.size()];
    model.step(
        &Observation { instruction: "pick up the cup", images: &images, state: &state },
        &mut Watcher(on_stage_end),
    )
}

/// The fixture's names are those of the published index, with fewer blocks. At full size, the counts are the
/// published ones.
#[test]
fn every_openvla_tensor_is_loaded_or_listed_as_unused() {
    let request = fixture("openvla");
    let design = families::find(&request, Purpose::Timing, &|_| Ok(()), &Silent).unwrap().design;
    let index = format!("{}/model.safetensors.index.json", request.model);
    let index: serde_json::Value = vlaprof_text::read_json(index.as_ref()).unwrap();
    let mut listed: Vec<String> =
        take_census(&design).unwrap().entries.into_iter().map(|entry| entry.name).collect();
    let mut stored: Vec<String> = index["weight_map"].as_object().unwrap().keys().cloned().collect();
    listed.sort();
    stored.sort();
    assert_eq!(listed, stored);

    let census = take_census(&preset("openvla-7b")).unwrap();
    let under = |prefix: &str| census.entries.iter().filter(|entry| entry.name.starts_with(prefix)).count();
    assert_eq!([under("vision_backbone."), under("projector."), under("language_model.")], [685, 6, 291]);
    assert_eq!(census.parameters(&[Role::Unused]), 43_080_480);
    for (name, tensors) in [("openvla-oft", 982 + 20), ("smolvla", 500), ("pi0", 777), ("pi05", 812)] {
        assert_eq!(take_census(&preset(name)).unwrap().entries.len(), tensors, "{name}");
    }
}

#[test]
fn a_model_that_does_not_fit_is_refused_with_what_would() {
    let check = |gib: u64| {
        fit::check(
            &preset("openvla-7b"),
            &request("openvla-7b"),
            Precision::F32,
            &Hardware { free_bytes: Some(gib << 30), ..Device::Cpu.probe().unwrap() },
        )
    };
    assert!(check(32).is_ok());
    assert!(check(20).unwrap_err().to_string().contains("--precision bf16"));
    assert!(check(3).unwrap_err().to_string().contains("--model smolvla"));
}

#[test]
fn vla0_writes_its_chunk_as_225_tokens() {
    let mut design = preset("vla0-smol");
    design.vision.towers[0].1 =
        layers::VitSizes { width: 24, blocks: 1, mlp: 8, ..design.vision.towers[0].1 };
    design.language.sizes = layers::DecoderSizes { layers: 1, mlp: 8, ..design.language.sizes };
    design.language.vocabulary = 4096;
    let build = Build {
        design,
        source: &Source::Seeded(1),
        precision: Precision::F32,
        request: &ModelRequest::default(),
    };
    let mut model = build.pipeline::<Flex>(&Default::default(), None).unwrap();
    let output = step(&mut model, drop);
    assert_eq!((output.tokens.len(), output.actions.len(), output.counts.sequence_tokens), (225, 8, 4 + 183));
    let text = model.design().prompter.vocabulary.decode(&output.tokens[..224]).unwrap();
    let centres = text.split_whitespace().map(|bin| -1.0 + (2.0 * bin.parse::<f64>().unwrap() + 1.0) / 512.0);
    assert!(centres.eq(output.actions.concat()));
}

#[test]
fn the_counted_work_is_that_of_the_formula() {
    let counts = step(&mut pipeline(&fixture("openvla")), drop).counts;
    // Six passes of one token: three layers 32 wide with an MLP of 88, the output layer, and attention.
    let (weights, prompt) =
        (3.0 * (4.0 * 32.0 * 32.0 + 3.0 * 32.0 * 88.0) + 32_064.0 * 32.0, counts.sequence_tokens as f64);
    let cached_values = 3.0 * 2.0 * 32.0 * (6.0 * prompt + 21.0);
    assert_eq!(counts.decode_work.operations as f64, 2.0 * (6.0 * weights + cached_values));
    assert_eq!(counts.decode_work.bytes as f64, 4.0 * (6.0 * weights + cached_values));
}

#[test]
fn the_work_from_the_shapes_is_that_which_a_step_counts() {
    for name in ["openvla", "smolvlm", "smolvla", "pi0", "pi05"] {
        let mut model = pipeline(&fixture(name));
        let (counts, design) = (step(&mut model, drop).counts, model.design());
        let inputs = cost::StepInputs {
            images: design.knobs.cameras + design.masked_images(design.knobs.cameras),
            text_tokens: counts.prompt_tokens,
            runs_adaptive_norms: false,
        };
        let [vision, prefill, decode] = cost::of_step(design, inputs).map(|work| work.gflop());
        for (gflop, work) in [(vision + prefill, counts.prefill_work), (decode, counts.decode_work)] {
            let share = gflop * 1e9 / work.operations as f64;
            assert!((0.98..1.001).contains(&share), "{name}, {work:?}: {share}");
        }
    }
}

#[test]
fn weights_that_are_no_numbers_give_an_error_and_no_tokens() {
    let folder = tempfile::tempdir().unwrap();
    for entry in std::fs::read_dir(fixture("smolvlm").model).unwrap().map(Result::unwrap) {
        let mut bytes = std::fs::read(entry.path()).unwrap();
        if entry.file_name() == "model.safetensors" {
            let data_start = 8 + safetensors::SafeTensors::read_metadata(&bytes).unwrap().0;
            bytes[data_start..].fill(0xff);
        }
        std::fs::write(folder.path().join(entry.file_name()), bytes).unwrap();
    }
    let settings = request(&folder.path().display().to_string());
    let error = try_step(&mut pipeline(&settings), drop).err().unwrap();
    assert!(error.to_string().contains("not finite"), "{error}");
}

#[test]
fn every_stage_waits_for_the_device_before_it_ends() {
    static WAITS: AtomicUsize = AtomicUsize::new(0);
    let mut model = pipeline(&request(DEFAULT_MODEL));
    model.finish_work = |_| {
        WAITS.fetch_add(1, Ordering::Relaxed);
        Ok(())
    };
    let mut seen = Vec::new();
    step(&mut model, |stage| seen.push((stage, WAITS.swap(0, Ordering::Relaxed))));
    assert!(seen.into_iter().eq(Stage::VARIANTS.iter().copied().zip([1, 1, 1, 2, 1, 1])));
}

#[test]
fn each_preset_names_the_family_of_its_design() {
    for preset in presets() {
        assert_eq!(preset.family, (preset.design)().unwrap().family, "{}", preset.name);
    }
}

#[test]
fn pi05_has_the_norms_of_the_steps_that_it_is_set_to() {
    let mut two_steps = fixture("pi05");
    two_steps.shapes.denoise_steps = Some(2);
    let mut changed = pipeline(&fixture("pi05"));
    changed.set(Axis::DenoiseSteps, 2).unwrap();
    assert_eq!(step(&mut changed, drop).actions, step(&mut pipeline(&two_steps), drop).actions);
}
