#!/bin/bash
# Repeats a study once for each task of a job array: sbatch slurm_study.sh study.toml results
#SBATCH --array=1-5
#SBATCH --cpus-per-task=1
#SBATCH --time=1:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=B:USR1@120
study=$1 results=$2

# A repeat that never starts leaves an empty folder, which `vlaprof compare` names as missing.
for task in $(seq "$SLURM_ARRAY_TASK_MIN" "$SLURM_ARRAY_TASK_MAX"); do
    mkdir -p "$results/repeat-$task"
done

# With --resume, a job that was requeued goes on where it stopped.
vlaprof run "$study" --resume --out "$results/repeat-$SLURM_ARRAY_TASK_ID" &
run=$!

# Slurm sends this signal shortly before the time limit. vlaprof finishes its call, and the job is queued again.
trap 'kill -INT $run; wait $run; scontrol requeue "$SLURM_JOB_ID"' USR1
wait $run
