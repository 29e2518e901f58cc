# The five games of Atari-5 (Aitchison, Sweetser and Hutter, 2022).
steps: 10M
seeds: 3
recipe: atari
envs: [ALE/BattleZone-v5, ALE/DoubleDunk-v5, ALE/NameThisGame-v5, ALE/Phoenix-v5, ALE/Qbert-v5]
notes:
  - The aggregates are those of any suite, not the Atari-5 paper's weighted estimate of the median.
