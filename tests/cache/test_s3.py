"""S3 against a loopback moto server."""

import boto3
import pytest
from moto.server import ThreadedMotoServer

from cache import (
    CachingFileSystem,
    FileChangedError,
    NotFoundError,
)
from tests.cache.server import noise

OLD, NEW = noise(200_000, 1), noise(200_000, 2)


@pytest.fixture(scope="module")
def s3():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        moto = ThreadedMotoServer("127.0.0.1", port=0, verbose=False)
        moto.start()
        endpoint = f"http://127.0.0.1:{moto.get_host_and_port()[1]}"
        keys = {"aws_access_key_id": "dummy", "aws_secret_access_key": "dummy"}
        client = boto3.client("s3", endpoint_url=endpoint, region_name="us-east-1", **keys)
        client.create_bucket(Bucket="models")
        yield client, {"s3": {"key": "dummy", "secret": "dummy", "endpoint_url": endpoint}}
        moto.stop()


@pytest.mark.slow
@pytest.mark.parametrize("replacement", [NEW, NEW[:10]], ids=["same size", "shorter"])
def test_s3_blocks_are_shared_until_the_object_is_replaced(s3, replacement):
    client, options = s3
    fs = CachingFileSystem(storage_options=options)
    client.put_object(Bucket="models", Key="a", Body=OLD)
    assert fs.ls("s3://models", detail=False) == ["s3://models/a"]  # A listing that will go stale.
    file = fs.open("s3://models/a")
    assert file.read(10) == fs.cat_file("s3://models/a", 0, 10) == OLD[:10]
    assert (fs.stats.fetches, fs.stats.hits) == (1, 1)
    client.put_object(Bucket="models", Key="a", Body=replacement)
    with pytest.raises(FileChangedError):
        file.read()
    assert fs.cat_file("s3://models/a") == replacement
    restarted = CachingFileSystem(storage_options=options)
    assert (restarted.cat_file("s3://models/a"), restarted.stats.fetches) == (replacement, 0)
    assert fs.glob("s3://models/*") == ["s3://models/a"]
    with pytest.raises(NotFoundError):
        fs.open("s3://models/absent")
