//! What keeps a Jetson below its top speed, and how to raise it.

#[derive(Clone, Debug, strum::Display)]
pub enum ClockFault {
    #[strum(to_string = "This Jetson is in the power mode {current}, and its fastest is {fastest}.")]
    SlowMode { current: String, fastest: String },
    #[strum(to_string = "The Jetson's {name} is limited to {max_mhz:.0} of its {board_max_mhz:.0} MHz.")]
    Capped { name: &'static str, max_mhz: f64, board_max_mhz: f64 },
    #[strum(to_string = "The Jetson's {name} is throttled to {current_mhz:.0} of its {max_mhz:.0} MHz.")]
    Throttled { name: &'static str, current_mhz: f64, max_mhz: f64 },
    #[strum(
        to_string = "The Jetson's {name} clock may drop from {max_mhz:.0} to {min_mhz:.0} MHz between calls."
    )]
    MayDrop { name: &'static str, max_mhz: f64, min_mhz: f64 },
    #[strum(
        to_string = "This Orin Nano lists none of its faster Super modes, in which the GPU runs at up to 1020 MHz."
    )]
    NoSuperMode,
}

#[derive(Clone, Copy, Debug, strum::Display)]
pub enum ClockRemedy {
    #[strum(
        to_string = "To raise the clocks, run `sudo nvpmodel -m {id}`, and reboot if it asks for that. Then run: sudo jetson_clocks"
    )]
    ChangeMode { id: u32 },
    #[strum(to_string = "The power mode could not be read. On the host, choose the fastest mode in \
        /etc/nvpmodel.conf with `sudo nvpmodel -m ID`, and then run: sudo jetson_clocks")]
    FindMode,
    #[strum(to_string = "Check the cooling and the power supply, and then run: sudo jetson_clocks")]
    CheckCooling,
    #[strum(to_string = "To raise the clocks, run: sudo jetson_clocks")]
    LockClocks,
    #[strum(to_string = "To get them, flash it with the Super configuration of JetPack 6.2 or newer.")]
    FlashSuper,
}
