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
    - onnxfuzz ci --time 30m --jobs "$(nproc)"
  cache:
    key: onnxfuzz
    when: always
    paths:
{% for path in state %}
      - << (folder ~ path) | scalar >>
{% endfor %}
  artifacts:
    when: always
    access: developer # They hold the memory errors in full.
    paths:
      - << (folder ~ "reports") | scalar >>
    reports:
      junit: << (folder ~ "reports/junit.xml") | scalar >>
