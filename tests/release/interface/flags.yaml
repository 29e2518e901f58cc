# Every command's flags. bench also takes those of the settings.
train: [--algo, --steps, --out, --resume, --recipe, --config, --behavior, --ray, --tensorboard, --wandb-project,
  --json, --n-envs, --env-kwargs, --max-episode-steps, --frame-skip, --frame-stack, --normalize-obs,
  --no-normalize-obs, --normalize-reward, --no-normalize-reward, --clip-reward, --no-clip-reward,
  --reward-scale, --n-steps, --batch-size, --n-epochs, --learning-rate, --lr-schedule, --max-grad-norm,
  --target-kl, --seed, --gamma, --gae-lambda, --time-horizon, --normalize-advantage, --no-normalize-advantage,
  --clip-range, --clip-schedule, --clip-range-vf, --vf-clip-loss, --ent-coef, --ent-schedule, --vf-coef,
  --net-arch, --activation, --log-std-init, --ortho-init, --no-ortho-init, --encoder, --features-dim,
  --lstm-hidden-size, --sequence-length, --shared, --sticky-actions, --terminal-on-life-loss, --no-terminal-on-life-loss,
  --noop-max, --fire-on-reset, --no-fire-on-reset, --eval-every, --eval-episodes, --eval-env, --save-every,
  --log-info, --learner, --device, --dtype, --threads, --workers, --overlap, --no-overlap, --step-timeout]
eval: [--episodes, --env, --env-kwargs, --max-episode-steps, --stochastic, --seed, --video, --json]
export: []
profile: [--out, --seconds]
report: [--html, --trace, --csv, --markdown, --each, --json]
compare: [--json]
race: [--rounds, --json]
watch: [--port, --host]
bench: [--algo, --env, --seeds, --steps, --recipe, --jobs, --ray, --shard, --out, --dry-run, --tensorboard,
  --wandb-project, --json]
--install-completion: [--shell]
