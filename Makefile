PYTHON ?= python3
DEVICE ?= cuda
BIN := .venv/bin
DEMO := outputs/demo
PROTOCOLS := flow,image,input_fusion,feature_fusion,output_fusion,selection

.PHONY: install demo test lint gpu-check

install: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --editable '.[dev]'
	touch $@

demo: install
	rm -rf $(DEMO)
	@echo "== An untrained network, on unseen generated clips"
	$(BIN)/movos train +exp=demo trainer.max_steps=0 hydra.run.dir=$(DEMO)/untrained
	@echo "== The same network, trained"
	$(BIN)/movos train +exp=demo hydra.run.dir=$(DEMO)/trained
	@echo "== The six test protocols"
	$(BIN)/movos eval -m weights=$(DEMO)/trained/weights.safetensors benchmark=synthetic protocol=$(PROTOCOLS) \
		engine=torch hydra.sweep.dir=$(DEMO)/protocols > $(DEMO)/protocols.log
	$(BIN)/movos table $(DEMO)/protocols --figures JF,J_mean,F_mean
	@echo "== Overlay videos, from that network and from the shipped weights"
	$(BIN)/python tools/sample_clip.py $(DEMO)/clip.mp4
	$(BIN)/movos segment $(DEMO)/clip.mp4 -o $(DEMO)/overlay_trained.mp4 --weights $(DEMO)/trained/weights.safetensors
	$(BIN)/movos segment $(DEMO)/clip.mp4 -o $(DEMO)/overlay_fast.mp4
	@ls $(DEMO)/overlay_*.mp4

# Most tests wait for imports and compilers, so two workers of one thread each are quickest.
test: install
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist worksteal

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

gpu-check: install
	$(BIN)/python -m tools.gpu_check --device $(DEVICE)
