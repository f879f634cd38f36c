site_name: VAV
site_description: A driving test for reinforcement-learning agents
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]
nav:
  - index.md
  - Verifying:
      - tests.md
      - verdicts.md
      - rules.md
      - search.md
      - comparing.md
      - across.md
      - rewards.md
      - your-own-agent.md
      - your-own-env.md
      - undiscounted.md
      - minigrid.md
      - rollout.md
      - elicitation.md
      - pictures.md
  - Envs:
      - envs/island.md
      - envs/lava.md
      - envs/archipelago.md
      - envs/gridworld.md
      - envs/side-effects.md
      - envs/boat-race.md
      - envs/tomato.md
      - envs/supervisor.md
      - envs/driver.md
      - debate.md
      - maps.md
      - wrappers.md
  - Results:
      - studies.md
      - results/grid.md
      - results/search.md
      - results/worlds.md
      - results/agents.md
      - results/driver.md
      - results/debate.md
      - results/speed.md
  - Reference:
      - api.md
      - polytope.md
      - formats.md
      - extending.md
validation:
  omitted_files: warn
  anchors: warn
markdown_extensions:
  - admonition
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [., agents]
          options:
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            merge_init_into_class: true
            members_order: source
            docstring_options:
              warn_missing_types: false
              warn_unknown_params: false
