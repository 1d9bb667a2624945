# Written by `onnxfuzz init`. A night fails only for a finding that is new or has come back.
# It runs in scheduled pipelines: add one under Build > Pipeline schedules.
onnxfuzz:
  stage: test
  needs: [] # Neither other jobs nor their setup matter to it.
  before_script: []
  image: python:<< python >>
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule" || $CI_PIPELINE_SOURCE == "web"
  timeout: << "3h" if own_build else "1h" >>
  variables:
    ORT_DISABLE_TELEMETRY: "1"
  script:
{% if folder %}
    - << ("cd ./" ~ (folder | shell)) | scalar >>
{% endif %}
    - << install | scalar >>
{% if own_build %}
    - builds="$CI_PROJECT_DIR/.onnxfuzz-builds"
    # Your build step goes in << build_script >>.
    - bash << build_script >> "$builds/head"
{% endif %}
    - onnxfuzz unpack "$CI_PROJECT_DIR/.onnxfuzz-pack"
    - rm -rf "$CI_PROJECT_DIR/.onnxfuzz-pack"
    - << night("$builds") | scalar >>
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
{% if own_build %}

# A merge request fails only for bugs that its merge base does not have.
onnxfuzz-merge-request:
  stage: test
  needs: []
  before_script: []
  image: python:<< python >>
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  interruptible: true
  timeout: 3h
  variables:
    GIT_DEPTH: "0"
    ORT_DISABLE_TELEMETRY: "1"
  script:
{% if folder %}
    - << ("cd ./" ~ (folder | shell)) | scalar >>
{% endif %}
    - << install | scalar >>
    - builds=$(mktemp -d)
    # Your build step goes in << build_script >>.
    - |
      << build_both("$builds", '"${CI_MERGE_REQUEST_TARGET_BRANCH_SHA:-$CI_MERGE_REQUEST_DIFF_BASE_SHA}"') | indent(6) >>
    - |
      << compare("$builds") | indent(6) >>
  # Unless the project is private, this pack holds memory errors encrypted, or not at all.
  after_script:
{% if folder %}
    - << ("cd ./" ~ (folder | shell)) | scalar >>
{% endif %}
    - if [ "$CI_PROJECT_VISIBILITY" = private ]; then set -- --disclose; else set --; fi
    - onnxfuzz pack "$CI_PROJECT_DIR/.onnxfuzz-pack" "$@"
  cache: [] # It must neither take a default cache nor replace the night's.
  artifacts:
    when: always
    access: developer
    paths:
      - .onnxfuzz-pack
    reports:
      junit: .onnxfuzz-pack/reports/junit.xml
{% endif %}
