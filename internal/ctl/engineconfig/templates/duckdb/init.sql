{{if .S3 -}}
CREATE SECRET lakecache (
    TYPE s3,
    ENDPOINT '{{sql .S3}}',
    URL_STYLE 'path',
    USE_SSL {{.TLS}},
    KEY_ID '{{sql .KeyID}}',
    SECRET '{{sql .Secret}}'
);
{{end -}}
