"""Drives s3fs and the AWS CRT, with their default options.

others.py s3fs_move ENDPOINT ID SECRET FROM TO     copies FROM, and moves the copy to TO
others.py crt_size ENDPOINT ID SECRET PATH...      prints how many bytes each download gives
"""

import sys
from urllib.parse import urlsplit


def s3fs_move(endpoint: str, key_id: str, secret: str, source: str, target: str) -> None:
    import s3fs

    fs = s3fs.S3FileSystem(endpoint_url=endpoint, key=key_id, secret=secret)
    fs.copy(source, f"{target}.part")
    fs.mv(f"{target}.part", target)
    assert fs.metadata(target) == fs.metadata(source) != {}
    assert fs.cat(target) == fs.cat(source)


def crt_size(endpoint: str, key_id: str, secret: str, *paths: str) -> None:
    from awscrt import auth, http, s3

    credentials = auth.AwsCredentialsProvider.new_static(key_id, secret)
    client = s3.S3Client(
        region="us-east-1",
        tls_mode=s3.S3RequestTlsMode.DISABLED,
        signing_config=s3.create_default_s3_signing_config(region="us-east-1", credential_provider=credentials),
    )
    sizes: list[int] = []
    for path in paths:
        sizes.clear()
        request = http.HttpRequest("GET", path, http.HttpHeaders([("Host", urlsplit(endpoint).netloc)]))
        download = client.make_request(
            type=s3.S3RequestType.GET_OBJECT, request=request, on_body=lambda chunk, **_: sizes.append(len(chunk))
        )
        download.finished_future.result(timeout=60)
        print(sum(sizes))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
