# Written by `onnxfuzz init`. A night fails only for a finding that is new or has come back.
# It runs in scheduled pipelines: add one under Build > Pipeline schedules.
onnxfuzz:
  stage: test
  needs: [] # Neither other jobs nor their setup matter to it.
  before_script: []
  image: python:<< python >>
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule" || $CI_PIPELINE_SOURCE == "web"
  timeout: 1h
  variables:
    ORT_DISABLE_TELEMETRY: "1"
  script:
{% if folder %}
    - << ("cd ./" ~ (folder | shell)) | scalar >>
{% endif %}
    - << install | scalar >>
    - onnxfuzz unpack "$CI_PROJECT_DIR/.onnxfuzz-pack"
    - rm -rf "$CI_PROJECT_DIR/.onnxfuzz-pack"
    - onnxfuzz ci --time 30m --jobs "$(nproc)"
  # The cache and the artifacts take only this pack. Unless the project is private, it holds memory errors and
  # the corpus encrypted, or not at all if the variable ONNXFUZZ_PASSPHRASE is not set.
  after_script:
{% if folder %}
    - << ("cd ./" ~ (folder | shell)) | scalar >>
{% endif %}
    - if [ "$CI_PROJECT_VISIBILITY" = private ]; then set -- --disclose; else set --; fi
    - onnxfuzz pack "$CI_PROJECT_DIR/.onnxfuzz-pack" "$@"
  cache:
    key: onnxfuzz-pack
    when: always
    paths:
      - .onnxfuzz-pack
  artifacts:
    when: always
    access: developer
    paths:
      - .onnxfuzz-pack
    reports:
      junit: .onnxfuzz-pack/reports/junit.xml
