name: mountgate
description: Test your manifests, teardown, volume writer, CSI plugin or kubelet on real mounts
inputs:
  replay:
    description: Manifests, directories, charts or kustomizations, one on each line. Runs `mountgate replay`, and not `check`.
  teardown-cmd:
    description: A reset or uninstall command
  writer-cmd:
    description: A volume writer
  csi-cmd:
    description: A CSI node plugin
  csi-volume:
    description: A Kubernetes YAML file with the volumes that the CSI plugin is to mount
  driver:
    description: A command that speaks mountgate's driver protocol
  kubelet:
    description: A directory with kubelet, kube-apiserver and etcd
  kubernetes:
    description: A Kubernetes release to download and test, such as 1.34
  oci-runtime:
    description: An OCI runtime, for the real kubelet to use in place of runc
  sut:
    description: A built-in implementation, such as reference or kubelet-1.9
  setup-cmd:
    description: A command to run on each test node before the scenario
  baseline:
    description: A file of known failures, which do not fail the job
  level:
    description: Which scenarios must pass, core or strict (all of them)
    default: core
  select:
    description: Run only the scenarios that match this expression, as with -k
  arguments:
    description: Further arguments for the command, one on each line
  reports:
    description: The directory for report.json, report.xml, and report.html or report.sarif
    default: mountgate-reports
  reproducers:
    description: Write a script for each cause of a failure, and upload them as an artifact
    default: "true"
outputs:
  verdict:
    description: accepted, rejected or inconclusive
    value: ${{ steps.gate.outputs.verdict }}
runs:
  using: composite
  steps:
    - id: gate
      shell: bash
      # Inputs go through the environment, so that no shell but the node's ever parses them.
      env:
        OPTION_teardown_cmd: ${{ inputs.teardown-cmd }}
        OPTION_writer_cmd: ${{ inputs.writer-cmd }}
        OPTION_csi_cmd: ${{ inputs.csi-cmd }}
        OPTION_csi_volume: ${{ inputs.csi-volume }}
        OPTION_driver: ${{ inputs.driver }}
        OPTION_kubelet: ${{ inputs.kubelet }}
        OPTION_kubernetes: ${{ inputs.kubernetes }}
        OPTION_oci_runtime: ${{ inputs.oci-runtime }}
        OPTION_sut: ${{ inputs.sut }}
        OPTION_setup_cmd: ${{ inputs.setup-cmd }}
        OPTION_baseline: ${{ inputs.baseline }}
        OPTION_level: ${{ inputs.level }}
        REPLAY: ${{ inputs.replay }}
        SELECT: ${{ inputs.select }}
        ARGUMENTS: ${{ inputs.arguments }}
        REPORTS: ${{ inputs.reports }}
        REPRODUCERS: ${{ inputs.reproducers }}
      run: '"$GITHUB_ACTION_PATH/.github/gate.sh"'
    - if: ${{ !cancelled() && steps.gate.outputs.artifact }}
      uses: actions/upload-artifact@v6
      with:
        name: ${{ steps.gate.outputs.artifact }}
        path: ${{ inputs.reports }}/reproducers
