# Images, the bundle for sites with no internet, and the test on a cluster. docs/deploying.md describes them.

TAG ?= $(shell sed -n 's/^appVersion: //p' charts/atcsense/Chart.yaml)
# A folder of scripts that bring up a cluster of one node, for when no KUBECONFIG is given.
TESTCLUSTER ?= ../shared/tools/testcluster
DEPLOY = PYTHON=$(abspath $(BIN)/python) TAG=$(TAG) PATH="$$PATH:$(abspath .servers/tools/bin)"
# Only from the command line: one in the environment may well be a cluster in service.
GIVEN_KUBECONFIG = $(if $(filter command line,$(origin KUBECONFIG)),$(KUBECONFIG))

.PHONY: images airgap test-cluster

images: install
	$(DEPLOY) deploy/context.sh
	$(DEPLOY) deploy/images.sh

airgap: images servers
	rm -rf dist/atcsense-$(TAG)-airgap
	$(DEPLOY) deploy/airgap.sh dist/atcsense-$(TAG)-airgap

test-cluster: .venv/dev servers
	$(DEPLOY) TESTCLUSTER=$(TESTCLUSTER) deploy/test-cluster.sh "$(GIVEN_KUBECONFIG)"
