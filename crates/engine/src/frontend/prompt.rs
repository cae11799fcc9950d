//! Instructions to token ids, in each family's template.

use anyhow::Result;

use super::Vocabulary;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Template {
    OpenVla,
    SmolVlmChat,
    Vla0,
    SmolVla,
    Pi0,
    Pi05,
}

enum Piece {
    Text(String),
    Special(&'static str),
    /// Where one camera's tokens go.
    Image,
}

impl Template {
    /// The instruction as this family's own code hands it on.
    fn clean(self, instruction: &str) -> String {
        match self {
            Self::OpenVla => instruction.to_lowercase(),
            Self::Vla0 => instruction.to_lowercase().trim().replace('_', " "),
            Self::Pi05 => instruction.trim().replace(['_', '\n'], " "),
            Self::SmolVlmChat | Self::SmolVla | Self::Pi0 => instruction.to_owned(),
        }
    }

    fn pieces(self, instruction: &str, normalised_state: &[f32], cameras: usize) -> Vec<Piece> {
        use Piece::{Image, Special, Text};
        let task = self.clean(instruction);
        let line = || Text(if task.ends_with('\n') { task.clone() } else { format!("{task}\n") });
        let binned = |bins: f32, lowest: f32| {
            let bin =
                |value: &f32| ((value + 1.0) * bins / 2.0).floor().clamp(lowest, bins - 1.0).to_string();
            normalised_state.iter().map(bin).collect::<Vec<_>>().join(" ")
        };
        let images = (0..cameras).map(|_| Image);
        let chat = |message: String| {
            let framed = (0..cameras).flat_map(|_| {
                [
                    Special("<fake_token_around_image>"),
                    Special("<global-img>"),
                    Image,
                    Special("<fake_token_around_image>"),
                ]
            });
            let ending = [Text(message), Special("<end_of_utterance>"), Text("\nAssistant:".into())];
            [Special("<|im_start|>"), Text("User:".into())].into_iter().chain(framed).chain(ending).collect()
        };
        match self {
            Self::OpenVla => {
                let question = Text(format!("In: What action should the robot take to {task}?\nOut:"));
                [Special("<s>")].into_iter().chain(images).chain([question, Special("▁")]).collect()
            }
            Self::SmolVlmChat => chat(task),
            Self::Vla0 => chat(format!("Task: {task}, State: {}, Actions: ", binned(512.0, 0.0))),
            Self::SmolVla => images.chain([line()]).collect(),
            Self::Pi0 => images.chain([Special("<bos>"), line()]).collect(),
            Self::Pi05 => images
                .chain([
                    Special("<bos>"),
                    Text(format!("Task: {task}, State: {};\nAction: ", binned(256.0, -1.0))),
                ])
                .collect(),
        }
    }
}

/// The flow models take a fixed number of text tokens.
#[derive(Clone, Copy, Debug)]
pub struct Limit {
    pub tokens: usize,
    pub drops_the_start: bool,
    pub pads: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Prompt {
    /// Without image tokens, and with any padding at the end.
    pub ids: Vec<u32>,
    pub unpadded_tokens: usize,
    /// For each camera, the place in `ids` before which its tokens go.
    pub image_places: Vec<usize>,
    pub truncated: bool,
}

#[derive(Clone)]
pub struct Prompter {
    pub vocabulary: Vocabulary,
    pub template: Template,
    pub limit: Option<Limit>,
}

impl Prompter {
    pub fn instruction_tokens(&self, instruction: &str) -> Result<usize> {
        Ok(self.vocabulary.encode(&self.template.clean(instruction))?.len())
    }

    pub fn encode(&self, instruction: &str, normalised_state: &[f32], cameras: usize) -> Result<Prompt> {
        let mut prompt = Prompt::default();
        for piece in self.template.pieces(instruction, normalised_state, cameras) {
            match piece {
                Piece::Text(text) => prompt.ids.extend(self.vocabulary.encode(&text)?),
                Piece::Special(token) => prompt.ids.push(self.vocabulary.id(token)?),
                Piece::Image => prompt.image_places.push(prompt.ids.len()),
            }
        }
        prompt.unpadded_tokens = prompt.ids.len();
        if let Some(limit) = self.limit {
            let excess = prompt.ids.len().saturating_sub(limit.tokens);
            (prompt.unpadded_tokens, prompt.truncated) = (prompt.ids.len() - excess, excess > 0);
            prompt.ids.drain(..if limit.drops_the_start { excess } else { 0 });
            // Padding is masked, so its id makes no difference.
            prompt.ids.resize(if limit.pads { limit.tokens } else { prompt.unpadded_tokens }, 0);
        }
        Ok(prompt)
    }

    /// The ids as upstream's processor gives them: without padding, and with SmolVLM's image placeholders.
    pub fn published_ids(&self, prompt: &Prompt, tokens_per_image: usize) -> Result<Vec<u32>> {
        let mut ids = prompt.ids[..prompt.unpadded_tokens].to_vec();
        if matches!(self.template, Template::SmolVlmChat | Template::Vla0) {
            let placeholder = self.vocabulary.id("<image>")?;
            for &place in prompt.image_places.iter().rev() {
                ids.splice(place..place, std::iter::repeat_n(placeholder, tokens_per_image));
            }
        }
        Ok(ids)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn prompter(template: Template, limit: Option<Limit>) -> Prompter {
        Prompter { vocabulary: Vocabulary::embedded().unwrap(), template, limit }
    }

    /// The counts are those of the published tokenizers, with two cameras and eight three-digit state values.
    #[test]
    fn the_embedded_tokenizer_gives_each_template_its_true_count() {
        for (template, added) in [
            (Template::OpenVla, 15),
            (Template::SmolVlmChat, 14),
            (Template::Vla0, 183 - 128),
            (Template::SmolVla, 1),
            (Template::Pi0, 2),
            (Template::Pi05, 1 + 2 + 3 + 32 + 5),
        ] {
            let prompter = prompter(template, None);
            assert_eq!(prompter.instruction_tokens("pick up the cup").unwrap(), 4);
            assert_eq!(
                prompter.encode("pick up the cup", &[0.5; 8], 2).unwrap().ids.len(),
                4 + added,
                "{template:?}"
            );
        }
    }

    #[test]
    fn a_special_token_in_an_instruction_stays_text() {
        let prompter = prompter(Template::SmolVlmChat, None);
        let ids = prompter.encode("lift the <image>", &[], 1).unwrap().ids;
        assert!(!ids.contains(&prompter.vocabulary.id("<image>").unwrap()));
    }
}
