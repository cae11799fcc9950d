//! The parts that a finding's words are made of.

pub struct Words {
    pub message: String,
    pub advice: String,
    /// For a doubt, the clause that the verdict gives as its reason.
    pub reason: String,
    /// It is shown only if no other warning has its code.
    pub is_detail: bool,
}

pub fn warning(message: impl Into<String>, advice: impl Into<String>) -> Words {
    Words { message: message.into(), advice: advice.into(), reason: String::new(), is_detail: false }
}

/// For a doubt that needs no more words than its reason.
pub fn doubt(reason: impl Into<String>, advice: impl Into<String>) -> Words {
    let reason = reason.into();
    warning(format!("The verdict cannot be a pass, because {reason}."), advice).because(reason)
}

/// For a doubt that another warning of its code may explain.
pub fn detail(reason: impl Into<String>, advice: impl Into<String>) -> Words {
    Words { is_detail: true, ..doubt(reason, advice) }
}

impl Words {
    pub fn because(self, reason: impl Into<String>) -> Self {
        Self { reason: reason.into(), ..self }
    }
}

/// Each entry is a code with its line in the reference, and then the findings that have this code. Each finding has
/// its data, its effect on the verdict, and its words.
macro_rules! findings {
    ($(
        $(#[doc = $cause:literal])+
        $code:ident {
            $($finding:ident $({ $($field:ident: $type:ty),* $(,)? })? => $effect:ident, $words:expr;)+
        }
    )+) => {
        /// The codes are stable, because scripts match on them.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
        #[derive(schemars::JsonSchema, strum::EnumString, strum::IntoStaticStr, strum::Display, strum::VariantArray)]
        #[serde(rename_all = "snake_case")]
        #[strum(serialize_all = "snake_case", ascii_case_insensitive)]
        pub enum WarningCode {
            $($code,)+
        }

        impl WarningCode {
            pub(super) fn effects(self) -> &'static [Effect] {
                match self { $(Self::$code => &[$(Effect::$effect),+],)+ }
            }

            #[cfg(test)]
            pub(super) fn cause(self) -> &'static str {
                match self { $(Self::$code => concat!($($cause),+),)+ }
            }
        }

        #[derive(Clone, Debug)]
        pub enum Finding {
            $($($finding $({ $($field: $type),* })?,)+)+
        }

        impl Finding {
            pub fn code(&self) -> WarningCode {
                match self { $($(Self::$finding { .. } => WarningCode::$code,)+)+ }
            }

            pub(super) fn effect(&self) -> Effect {
                match self { $($(Self::$finding { .. } => Effect::$effect,)+)+ }
            }

            pub(super) fn words(&self) -> Words {
                match self.clone() { $($(Self::$finding $({ $($field),* })? => $words,)+)+ }
            }
        }
    };
}

pub(super) use findings;
