//! Every warning, declared once. The code that detects one only builds its `Finding`.

use vlaprof_engine::Arithmetic;
use vlaprof_logs::Unread;
use vlaprof_verdict::Verdict;
use vlaprof_verdict::back_to_back::SLOW_AFTER_IDLE;
use vlaprof_verdict::lerobot::InferenceType;

use super::words::{Words, detail, doubt, findings, warning};
use super::{ClockFault, ClockRemedy, Effect, Mismatch};
use crate::analysis::ages::CameraFigures;
use crate::run::RunStatus;
use crate::text::escape::excerpt;
use crate::text::number::{counted, percent, plain, short};

const QUEUE_POPS: &str = "most calls may be queue pops and not inference, or the slow ones a periodic pause";
const TIME_THE_CHUNK: &str = "If the fast calls only take an action from a queue, time the call that predicts a \
    chunk (in LeRobot, predict_action_chunk), and judge it with --mode async --chunk N. If it is a pause, say so with \
    --accept queue_pops.";
const RESUME: &str = "Finish it with `vlaprof run --resume --out DIR`.";
const FIX_AND_MEASURE: &str = "Fix the cause and measure again.";
const GIVE_THE_CHUNK: &str = "Give --chunk the number of actions that one call returns.";
const MARK_THE_STAGES: &str =
    "Mark the remaining work as stages, and wait for the device to finish before each stage ends.";
const IF_A_BENCHMARK: &str = "If the file is a benchmark and not a control loop, give --calls-only.";
const SOAK_AGAIN: &str = "Soak again with a long enough --duration, and let it finish.";

#[derive(Clone, Copy, Debug)]
pub enum OutlierCause {
    CpuWait,
    GarbageCollection,
    RegularStall,
}

findings! {
    /// At regular times, a call is ten times slower, for example when the policy refills its own action queue.
    QueuePops {
        QueuePops { fast_ms: f64, slow_ms: f64, mean_ms: f64, period: usize } => WithholdsPass, warning(
            format!("Most calls take {} ms, and 1 in {period} takes {} ms, for a mean of {} ms. The fast ones may be \
                queue pops, with inference only in the slow one; or that may be a periodic pause, such as a garbage \
                collection.", short(fast_ms), short(slow_ms), short(mean_ms)),
            TIME_THE_CHUNK,
        ).because(QUEUE_POPS);
        PauseSinceWarmUp { usual_ms: f64, slow_ms: f64, period: usize } => WithholdsPass, warning(
            format!("Most calls take {} ms, but one took {} ms, as a warm-up call did {period} calls before it. The \
                fast ones may be queue pops, or that may be a periodic pause. Measure more --samples to see if it \
                comes again.", short(usual_ms), short(slow_ms)),
            TIME_THE_CHUNK,
        ).because(QUEUE_POPS);
    }
    /// After the robot's pause, calls miss clearly more often, or are slower by more than the others have to spare.
    SlowAfterIdle {
        SlowAfterIdle { calls: usize, late: usize, failed: usize, medians_ms: Option<(f64, f64)> } => WithholdsPass, {
            let how = match medians_ms {
                _ if failed > 0 => format!(" Of those, {failed} failed with an error or a timeout."),
                Some((idle_ms, usual_ms)) =>
                    format!(" Their median is {} ms, against {} ms back to back.", short(idle_ms), short(usual_ms)),
                None => String::new(),
            };
            warning(
                format!("After waiting as the robot does between calls, {late} of {} missed the deadline.{how}",
                    counted(calls, "call")),
                "Measure with --paced, which pauses before every call. On a GPU, lock the clocks to keep it fast.",
            ).because(SLOW_AFTER_IDLE)
        };
    }
    /// For 75% of the samples, repeats take under half the first call's time.
    CachedRepeats {
        CachedRepeats { first_ms: f64, repeat_ms: f64, inputs: usize } => WithholdsPass, warning(
            format!("Repeats look cached: a new input takes {} ms, and its repeats {} ms ({}). The first figure is \
                the real one.", short(first_ms), short(repeat_ms), counted(inputs, "input")),
            "Turn the cache off, or measure with --repeats 1: a robot never sees an input twice.",
        ).because("repeats look cached");
    }
    /// The policy cut a variant's instructions. Slopes leave that variant out.
    Truncation {
        Truncation { among_several: Option<Vec<String>>, limit_note: Option<String> } => WithholdsPass, warning(
            match among_several {
                Some(ids) => format!("The policy truncated the instructions of {}; they are left out of the fits.",
                    excerpt(&ids.join(", "), 200)),
                None => "The policy truncated the instructions.".into(),
            },
            format!("Shorten the instructions, or raise the policy's prompt limit.{}", after_a_space(limit_note)),
        ).because("the policy cut these instructions short");
    }
    /// The run ended early. A sweep may still pass after `--time-limit`, which keeps time for the calls after a pause.
    IncompleteRun {
        ShortSweep { status: RunStatus, samples: usize, planned: Option<usize>, watched_s: f64 } => Informs, warning(
            match planned {
                Some(planned) => format!("The run {}; this covers {samples} of its {planned} samples.", ended(status)),
                None => format!("The run {}; this covers {}, in {} s.",
                    ended(status), counted(samples, "sample"), plain(watched_s)),
            },
            RESUME,
        );
        BrokenSweep { status: RunStatus } => WithholdsPass, detail(format!("the run {}", ended(status)), RESUME);
        UnmeasuredVariants => WithholdsPass, detail("the run stopped before it had measured every variant", RESUME);
        NoCallsAfterAPause => WithholdsPass,
            detail("the run stopped before it had made its calls after a pause", RESUME);
        BrokenRecording { status: RunStatus } => WithholdsPass, warning(
            format!("The recording {}.", ended(status)),
            "To judge the ticks that were recorded, give --accept incomplete_run.",
        ).because(format!("the recording {}", ended(status)));
        HungRecording { silent_ms: f64, is_lerobots_loop: bool } => WithholdsPass, doubt(
            format!("no tick came in the last {} s of the recording", short(silent_ms / 1000.0)),
            if is_lerobots_loop {
                "If the loop did not hang, give --accept incomplete_run."
            } else {
                "If the loop did not hang, end the `with` block with it, or give --accept incomplete_run."
            },
        );
        ShortSoak { status: RunStatus } => WithholdsPass,
            warning(format!("The soak {}.", ended(status)), SOAK_AGAIN).because(format!("the soak {}", ended(status)));
        FinalFailures { count: usize } => WithholdsPass, {
            let reason = format!("run ended with {} in a row", counted(count, "failure"));
            let message = format!("The {reason}, and the policy was not seen to work again.");
            Words { is_detail: true, ..warning(message, FIX_AND_MEASURE).because(format!("the {reason}")) }
        };
        SilentLog { unread: Unread, without_it: Verdict } => WithholdsPass, unread_part(unread, without_it);
    }
    /// The policy returned fewer actions than `--chunk`, or LeRobot plays fewer. In `step` mode it may still pass.
    ChunkMismatch {
        UnmeasuredChunk { chunk: u32, returned: usize } => Informs, warning(
            format!("--chunk is {chunk}, but the policy returned {}, so a chunk of {chunk} was not measured.",
                counted(returned, "action")),
            GIVE_THE_CHUNK,
        );
        ShortChunk { chunk: u32, returned: usize } => WithholdsPass, detail(
            format!("--chunk is {chunk}, but the policy returned {}", counted(returned, "action")),
            GIVE_THE_CHUNK,
        );
        FewerPlayedActions { chunk: u32, played: u32 } => WithholdsPass, doubt(
            format!("--chunk is {chunk}, but LeRobot plays {played} (n_action_steps)"),
            "Drop --chunk. If you have set n_action_steps to that number, give --accept chunk_mismatch.",
        );
    }
    /// Rows of a [table](../guides/logs.md#how-a-file-is-read) have no time, and may be calls that failed.
    MixedRows {
        RowsWithoutATime { unread: Unread, without_it: Verdict } => WithholdsPass, unread_part(unread, without_it);
    }
    /// An [unread part](../guides/logs.md#how-a-file-is-read) of a log could change the verdict.
    UnreadEvidence {
        UnreadPart { unread: Unread, without_it: Verdict } => WithholdsPass, unread_part(unread, without_it);
        PausesInALog { lost_ticks: usize } => WithholdsPass, doubt(
            format!("a control loop would have lost {} between these calls", counted(lost_ticks, "tick")),
            format!("If the loop paused on purpose, log an episode column. {IF_A_BENCHMARK}"),
        );
        RoundedClock { resolution_ms: f64, ticks: usize } => WithholdsPass, doubt(
            format!("the timestamps are rounded to {} ms, so {} may have been late",
                short(resolution_ms), counted(ticks, "tick")),
            "Log the timestamps with more digits, or allow a tick more delay with --jitter.",
        );
    }
    /// The GPU failed its kernel check, and the run was told to continue.
    WrongKernels {
        WrongKernels => WithholdsPass, warning(
            "The device's kernels disagree with the CPU's, so these times and outputs cannot be trusted as the model's.",
            "See `vlaprof devices --check`, and measure on a device that passes it.",
        ).because("the device's kernels are wrong");
    }
    /// The GPU was [emulated](status.md#hardware).
    Emulated {
        Emulated => ForbidsPass, warning(
            "The GPU is emulated on the CPU, so these times say nothing about a real card.",
            "Measure on a real GPU.",
        ).because("the GPU is emulated");
    }
    /// [LeRobot](../guides/lerobot.md) refuses this inference type for the policy, or would end the episode.
    LerobotStops {
        LeRobotStops { reason: String } => Fails,
            warning(format!("{}.", capitalised(&reason)), "Choose another --inference-type.").because(reason);
    }
    /// [LeRobot](../guides/lerobot.md) would run something other than what was timed.
    UnlikeLerobot {
        OtherSetUp { difference: String } => VoidsMisses,
            doubt(difference, "If you run LeRobot in the way that was timed, give --accept unlike_lerobot.");
        OtherServerRate { server_hz: f64, target_hz: f64 } => WithholdsPass, doubt(
            format!("the server is set to {server_hz} Hz; restart it with --execution.action_fps={target_hz}"),
            "It refuses a robot with another rate.",
        );
        TimedWithGuidance { inference_type: InferenceType } => VoidsAFail, warning(
            format!("The calls were timed with RTC's guidance, and {inference_type} inference is faster without it."),
            format!("For its own times, measure with --inference-type {inference_type}."),
        ).because(format!("the calls were timed with RTC's guidance; measure with --inference-type {inference_type}"));
    }
    /// `rtc` is judged, but [LeRobot's code](../guides/lerobot.md) was timed without RTC's guidance.
    UntimedGuidance {
        UntimedGuidance => WithholdsPass, doubt(
            "the calls were timed without RTC's guidance; measure with --inference-type rtc",
            "The guidance adds work to each denoising step.",
        );
    }
    /// A recorded loop used [old frames](../guides/loops.md#old-frames-and-old-actions), and each such tick is a miss.
    /// There is no pass if too many of a camera's frames were old or missing, or if their ages could not be read.
    StaleFrames {
        StaleFrames { camera: CameraFigures, limit_ms: f64 } => Informs, stale_frames(&camera, limit_ms);
        MostlyStaleFrames { camera: CameraFigures, limit_ms: f64 } => WithholdsPass, stale_frames(&camera, limit_ms);
        SilentCamera { camera: CameraFigures } => WithholdsPass, doubt(
            format!("the camera {:.60} had no frame on {} that usually have one", camera.name, counted(camera.silent_ticks, "tick")),
            "Check that the camera keeps working. Call loop.frame also when a tick uses an earlier frame again.",
        );
        UnknownFrameAges => WithholdsPass, doubt(
            "--max-frame-age-ms is set, and the age of the frames is not known",
            "Call loop.frame in each tick that uses a frame.",
        );
        UnreadableAge { fault: String } => WithholdsPass,
            doubt(excerpt(&fault, 300), "Give a time from time.perf_counter(), in seconds, and record again.");
    }
    /// A [modelled link](../guides/policies.md#a-modelled-link) has fewer pings than calls (or more, under
    /// `--max-consecutive-misses`).
    PingLogLength {
        TooFewPings { pings: usize, calls: usize } => WithholdsPass, doubt(
            format!("{calls} calls repeat a log of only {}", counted(pings, "ping")),
            "Ping at least once for each call, as in: ping -c 1000 -i 0.2 HOST > ping.txt",
        );
        ThinnedPings => WithholdsPass, doubt(
            "using only some of the pings hides how many misses come in a row",
            "Measure as many calls of each variant as there are pings.",
        );
    }
    /// A [soak](../guides/comparing.md#soak) stopped because memory ran low.
    Safeguard {
        LowMemory => WithholdsPass, warning(
            "The soak was stopped early, because the host's memory was running out.",
            "Look for a leak, or lower --min-free-memory-mb.",
        ).because("the soak was stopped before the host's memory ran out");
    }
    /// A loop's log is slower than `--target-hz`, or far faster.
    OtherRate {
        SlowLog { hz: f64 } => WithholdsPass, doubt(
            format!("the calls came at {} Hz, which is below the target rate", short(hz)),
            format!("If this control loop logged every call, it does not meet the rate, and the time is lost between \
                its calls, as in too long a sleep. {IF_A_BENCHMARK}"),
        );
        FastLoop { hz: f64 } => WithholdsPass, doubt(
            format!("the loop ran at {} Hz, which is not the target rate", short(hz)),
            "Check the column and --unit. If they are right, say so with --accept other_rate.",
        );
    }
    /// No recorded episode has two ticks.
    UnknownRate {
        UnknownRate { is_lerobots_loop: bool } => WithholdsPass, doubt(
            "no episode has two ticks, so the loop's rate is not known",
            if is_lerobots_loop { "Record a longer episode." } else { "Call new_episode() only before a pause." },
        );
    }
    /// A soak called a shared server less often than LeRobot would.
    LightLoad {
        LightLoad { asked_ms: f64, driven_ms: f64 } => WithholdsPass, doubt(
            format!("at these latencies LeRobot's client would call every {} ms, but each client called only every {} \
                ms", short(asked_ms), short(driven_ms)),
            "Soak again with a --refill-s that is as long as the slowest calls, and shorter than half the chunk's play \
                time.",
        );
    }
    /// A checkpoint ran as plain OpenVLA, but may be OFT.
    UnverifiedCheckpoint {
        MayBeOft => WithholdsPass, warning(
            "It ran as plain OpenVLA, but the hub did not list its files, so it may have an OFT head.",
            "Load it once while the hub can be reached, or give its folder. If it is plain OpenVLA, give --accept \
                unverified_checkpoint.",
        ).because("the checkpoint may be OFT's");
    }
    /// A run lacks a variant of its baseline. This affects only the comparison's gate.
    MissingVariant {
        MissingVariant { variant_id: String, baseline: String, run: String } => WithholdsPass, {
            let reason = format!("{variant_id} of {baseline} has nothing to be compared with in {run}");
            warning(format!("{reason}."), "Measure both runs with the same --lengths or --sweep.").because(reason)
        };
    }
    /// The stages' sum and the latency differ by over 5% and 0.5 ms. There is no pass if one stage usually takes longer
    /// than the whole call.
    UnaccountedTime {
        UnaccountedTime { gap_ms: f64, latency_ms: f64 } => Informs, {
            let (gap, latency) = (short(gap_ms.abs()), short(latency_ms));
            let message = if gap_ms > 0.0 {
                format!("{gap} ms of the {latency} ms latency are not in any stage. The verdict uses the whole \
                    {latency} ms.")
            } else {
                format!("The stages add up to {gap} ms more than the latency of {latency} ms, so they overlap or a \
                    unit is wrong.")
            };
            warning(message, MARK_THE_STAGES)
        };
        StageBeyondItsCall { stage: String } => WithholdsPass,
            detail(format!("{stage} takes longer than the whole call or tick"), MARK_THE_STAGES);
    }
    /// The misses lie in an opening stretch that continues a slow warm-up, and later ones are rare.
    ShortWarmup {
        ShortWarmup { slow_calls: usize, warmup: f64 } => VoidsMisses, {
            let calls = counted(slow_calls, "call");
            warning(
                format!("The policy needed its first {calls} to reach its usual speed, which is longer than the \
                    warm-up."),
                format!("Measure again with --warmup {warmup}, which counts for each variant. Make over {calls} before the robot moves."),
            ).because(format!("most misses came while the policy was still warming up; give --warmup {warmup}"))
        };
    }
    /// The first call takes over twice the median, and 5 ms more than the median.
    ColdStart {
        ColdStart { first_ms: f64, usual_ms: f64, is_warm_up: bool } => Informs, warning(
            format!("The first call took {} ms, against {} ms in steady state; it {}.", short(first_ms),
                short(usual_ms), if is_warm_up { "is left out of the other figures" } else { "counts as measured" }),
            "Call the policy before the robot starts to move.",
        );
        ColdEpisodes { slowest_ms: f64, calls: usize } => Informs, warning(
            format!("The slowest calls, of up to {} ms, are each the first call of an episode or an appended run ({}).",
                short(slowest_ms), counted(calls, "call")),
            "If the robot makes such a call before it moves, mark it as warmup in a phase column.",
        );
    }
    /// For at least half of the new prompt lengths, the first call is as slow as a `cold_start`.
    NewLengthStall {
        NewLengthStall { stall_ms: f64, stalls: usize, lengths: usize } => Informs, warning(
            format!("The first call with a new input length stalls for {} ms ({stalls} of {lengths} such calls did).",
                short(stall_ms)),
            "Pad prompts to one length, or warm up every length before the robot moves.",
        );
    }
    /// Latency rises or falls by over 5% during the run (Mann-Kendall test, p < 0.01).
    Drift {
        Drift { change: f64 } => Informs, warning(
            format!("The run was {} {} at its end than at its start.",
                percent(change.abs()), if change > 0.0 { "slower" } else { "faster" }),
            "Look for thermal throttling, a leak or other programs. Measure for as long as the robot will run.",
        );
    }
    /// The policy's memory grows steadily, by over 16 MiB.
    MemoryGrowth {
        MemoryGrowth { start_mb: f64, end_mb: f64 } => Informs, warning(
            format!("The policy's memory went from {} to {} MiB over the run.", short(start_mb), short(end_mb)),
            "Look for a leak, such as a cache or a history that keeps growing.",
        );
    }
    /// At least three misses directly follow another miss, more than chance explains (p < 0.005).
    Bursty {
        Bursts { longest: usize, pairs: usize, expected_pairs: f64 } => Informs, warning(
            format!("Misses come in bursts, up to {longest} in a row. {pairs} of them followed another miss; by \
                chance, about {} would.", short(expected_pairs)),
            "Look for a slow call that delays the next ones, or for what slows the machine from time to time.",
        );
    }
    /// A call is over 1.5 times the median, and exceeds it by 10 times the usual spread. It still counts.
    Outliers {
        Outliers { count: usize, slowest_ms: f64, cause: Option<OutlierCause> } => Informs, warning(
            format!("The run had {}, far slower than the rest and up to {} ms. Outliers stay in the figures, because \
                each one delays a control loop.", counted(count, "outlier"), short(slowest_ms)),
            match cause {
                Some(OutlierCause::CpuWait) => "See what this report says of waits for a CPU core.",
                Some(OutlierCause::GarbageCollection) => "See what this report says of garbage collections.",
                Some(OutlierCause::RegularStall) => "See what this report says of the regular stall.",
                None => "Look for what interrupts the policy: garbage collection, paging, other processes.",
            },
        );
    }
    /// The prompt's length does not change with the instruction's, so there is no slope.
    Padding {
        Padding { tokens: f64, is_by_design: bool } => Informs, warning(
            format!("The curve is flat because every prompt is padded to {} tokens, so there is no slope per token.",
                plain(tokens)),
            format!("Shorter instructions will not help; a shorter padded length may help.{}",
                if is_by_design { " The model pads by design; --padding none drops the padding." } else { "" }),
        );
    }
    /// A call failed.
    FailedSteps {
        FailedCalls { count: usize, error: Option<String> } => Informs, {
            let example = error.map(|text| format!("One error was: {}.", excerpt(&text, 400).trim_end_matches('.')));
            warning(
                format!("The run had {}. Each counts as a miss, and is left out of the latency figures.{}",
                    counted(count, "failure"), after_a_space(example)),
                FIX_AND_MEASURE,
            )
        };
    }
    /// vlaprof lost contact with the policy and restarted it.
    Restarts {
        Restarts { count: usize, may_be_a_loop: bool, has_warm_up: bool } => Informs, warning(
            format!("The policy was lost and restarted {}{}. {}.", counted(count, "time"),
                if may_be_a_loop { ", which may be a restart loop" } else { "" },
                if has_warm_up {
                    "It was warmed up again each time"
                } else {
                    "With --warmup 0, its cold calls count as measured"
                }),
            "Read the errors of the failed calls. If the policy's first calls are slow, raise --timeout.",
        );
    }
    /// Other programs used over a quarter of a core, and a tenth of all cores. Or waits for a core caused a quarter of a
    /// recorded loop's misses.
    BusyMachine {
        BusyMachine { busy_cores: f64, cores: usize } => Informs, warning(
            format!("The machine was busy: other programs used {busy_cores:.1} of its {cores} cores."),
            "Stop the other work and measure again, unless the robot runs it too.",
        );
        WaitsForACore { misses: usize, caused: usize, mean_ms: f64, busiest: Vec<String> } => Informs, {
            let message = format!("Of the {} that missed, {caused} would have been on time, had the loop not waited \
                for a CPU core. Those waits took {} ms on average.", counted(misses, "tick"), short(mean_ms));
            if busiest.is_empty() {
                warning(message, "No busy process was seen. Look for short-lived ones, for those outside this \
                    container, and for a limit on the container's CPU time.")
            } else {
                warning(
                    format!("{message} The busiest processes at those times: {}.", busiest.join(", ")),
                    "Stop that work, or keep it off the loop's core with taskset, or raise the loop's priority with \
                        chrt.",
                )
            }
        };
    }
    /// vlaprof was built without `--release`.
    DebugBuild {
        DebugBuild => Informs, warning(
            "This was measured by a debug build of vlaprof, which is many times slower.",
            "Build with --release and measure again.",
        );
    }
    /// The chosen `--arithmetic` is over 5% slower than f32.
    SlowArithmetic {
        SlowArithmetic { arithmetic: Arithmetic, time_over_f32: f64 } => Informs, warning(
            format!("On this CPU, {} arithmetic is slower than f32: a large matrix multiplication takes \
                {time_over_f32:.2} times as long.", arithmetic),
            "Compare it with a run that has --precision in place of --arithmetic.",
        );
    }
    /// A [Jetson](platforms.md#jetson) is below its top speed.
    LowClocks {
        LowClocks { faults: Vec<ClockFault>, remedy: ClockRemedy } => Informs,
            warning(faults.iter().map(ToString::to_string).collect::<Vec<_>>().join(" "), remedy.to_string());
    }
    /// The variants share no sample.
    Unpaired {
        Unpaired => Informs, warning(
            "The variants share no sample_id, so their samples cannot be paired. The differences are between medians.",
            "Log a sample_id that is the same across variants to get paired differences, which are more precise.",
        );
    }
    /// Only a summary was given. A summary has too little evidence to pass.
    SummaryOnly {
        SummaryOnly => Informs, warning(
            "A summary has no per-call times, so it can show a failure but never a pass. It cannot be searched for new \
                cliffs.",
            "Give the run folder or its per-call times to get a full verdict.",
        );
    }
    /// Ticks are missing from a [loop's log](../guides/logs.md#a-loops-log).
    Gaps {
        Gaps {
            ticks: usize, gaps: usize, longest_s: f64, in_slow_ticks: usize, is_recorded: bool, is_lerobots_loop: bool,
        } => Informs, {
            let between_ticks = if is_lerobots_loop {
                "Time was lost between ticks, where LeRobot sleeps: look for a busy core, or a thread that holds \
                    Python's lock."
            } else if is_recorded {
                "Time was lost between ticks: look for too long a sleep, or work outside tick(). Before a pause on \
                    purpose, call loop.new_episode()."
            } else {
                "Find what stopped the loop. If it paused on purpose, log an episode column that changes there."
            };
            let advice = if 4 * in_slow_ticks >= 3 * ticks {
                "The time was lost inside slow ticks, so make those shorter.".into()
            } else if 4 * in_slow_ticks > ticks {
                format!("Slow ticks account for {in_slow_ticks} of them, and not for the rest. {between_ticks}")
            } else {
                between_ticks.into()
            };
            warning(format!("{} never came, in {}; the longest lasted {} s. Each counts as a miss.",
                counted(ticks, "tick"), counted(gaps, "gap"), short(longest_s)), advice)
        };
    }
    /// Recorded ticks miss during Python's garbage collections.
    GarbageCollection {
        GarbageCollection { misses: usize, caused: usize, mean_ms: f64 } => Informs, warning(
            format!("Of the {} that missed, {caused} fall on Python's garbage collections, and would have been on time \
                without them. Those took {} ms on average.", counted(misses, "tick"), short(mean_ms)),
            "Call gc.freeze() before the loop, or gc.disable() and collect between episodes.",
        );
    }
    /// Recorded commands [jump between chunks](../guides/loops.md#jumps-between-chunks).
    ActionJumps {
        ActionJumps {
            joint: String, jumping: usize, boundaries: usize, largest: f64, usual: f64, other_joints: Vec<String>,
        } => Informs, {
            let others = (!other_joints.is_empty())
                .then(|| format!("These dimensions jump too: {}.", excerpt(&other_joints.join(", "), 200)));
            warning(
                format!("The commands jump where two chunks are joined: in {joint}, at {jumping} of {boundaries} \
                    boundaries. The change there is up to {}, and within chunks it is usually {}.{} This does not \
                    change the verdict, which is only about timing.",
                    short(largest), short(usual), after_a_space(others)),
                "Skip the actions that fell due while the call ran, and blend the old chunk into the new one, as \
                    real-time chunking and temporal ensembling do.",
            )
        };
    }
    /// The outputs of compared runs differ.
    OutputsDiffer {
        // A comparison puts the names of the runs before this message and the next.
        OutputsDiffer { baseline: String, token_match_rate: Option<f64>, action_error: Option<f64> } => Informs, {
            let tokens = token_match_rate.map(|rate| format!("{} of its tokens match", percent(rate)));
            let actions = action_error.map(|error| format!("an action is off by {} of its range", percent(error)));
            let how = tokens.into_iter().chain(actions).reduce(|a, b| format!("{a}, and {b}"));
            warning(
                format!(" does not give the outputs of {baseline}: {}.",
                    how.unwrap_or("they have another shape".into())),
                "Check the task's success before you trust this set-up. A policy that draws its actions at random \
                    always differs.",
            )
        };
    }
    /// Compared set-ups differ, or a recorded tick may include its sleep.
    Mismatch {
        SetUpsDiffer { baseline: String, mismatch: Mismatch, are_scenarios: bool } => SplitsHistory, warning(
            format!(" against {baseline}: {mismatch}."),
            match mismatch {
                Mismatch::BudgetsMs(..) => "The speed-up does not depend on that. To judge all runs in the same way, \
                    give `vlaprof compare` one --target-hz and --mode.",
                _ if are_scenarios => "The speed-up includes that difference.",
                _ => "For a fair comparison, measure the same inputs, as the scenarios of one sweep file do.",
            },
        );
        SleepInsideTicks => Informs, warning(
            "A typical tick takes almost exactly one period, so it may include the loop's sleep.",
            "Sleep after `with loop.tick()`, not inside it.",
        );
    }
}

fn stale_frames(camera: &CameraFigures, limit_ms: f64) -> Words {
    let CameraFigures { name, ticks, stale_ticks, frame_age_ms_max, .. } = camera;
    let reason = format!(
        "{stale_ticks} of {ticks} frames from the camera {name} were over {} ms old",
        plain(limit_ms)
    );
    let rate = camera
        .frames_per_sec
        .map(|rate| format!("The loop got {} new frames a second from it.", short(rate)));
    warning(
        format!("{}, and the oldest was {} ms old. Each such tick is a miss.{}",
            capitalised(&reason), short(*frame_age_ms_max), after_a_space(rate)),
        "Check the camera's frame rate, exposure time and USB bandwidth. If such frames are new enough for your task, \
            raise --max-frame-age-ms.",
    ).because(reason)
}

fn capitalised(clause: &str) -> String {
    let mut letters = clause.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}

fn after_a_space(sentence: Option<String>) -> String {
    sentence.map(|sentence| format!(" {sentence}")).unwrap_or_default()
}

fn ended(status: RunStatus) -> &'static str {
    match status {
        RunStatus::Complete | RunStatus::Settled => "ended before it had measured every variant",
        RunStatus::Running => "was killed or is still going",
        RunStatus::Interrupted => "was interrupted",
        RunStatus::TimeLimit => "reached its time limit",
        RunStatus::Failed | RunStatus::Safeguard => "stopped on an error",
    }
}

fn unread_part(unread: Unread, without_it: Verdict) -> Words {
    let outcome = match without_it {
        Verdict::Pass => "pass",
        Verdict::Inconclusive => "be inconclusive",
        Verdict::Fail => "fail",
    };
    doubt(unread.reason, format!("What was read would {outcome}. {}", unread.advice))
}
