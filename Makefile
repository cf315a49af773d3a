PYTHON ?= python3
BIN := .venv/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
DEMO := --project runs/demo --exist-ok
BEST := runs/demo/train/weights/best.pt

.PHONY: demo install test lint

demo: install
	$(BIN)/python train.py --cfg kcfs-n.yaml --time 0.05 $(DEMO) --name train
	$(BIN)/python val.py --weights $(BEST) $(DEMO) --name val
	$(BIN)/python detect.py --weights $(BEST) $(DEMO) --name detect \
		--source "$(or $(KCFS_CACHE),$(HOME)/.cache/kcfs)/demo/images/test"
	@echo "The pictures are in runs/demo/detect. The scores are in runs/demo/val/review.html."

install: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --disable-pip-version-check --progress-bar off -e ".[dev]"
	touch $@

test: install
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -n auto --dist loadfile

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
