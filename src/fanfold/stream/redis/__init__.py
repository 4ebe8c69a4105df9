"""Redis lists and Redis Streams, as spouts and sinks."""

from fanfold.stream.redis.lists import from_redis_list
from fanfold.stream.redis.sinks import to_redis_list, to_redis_stream
from fanfold.stream.redis.streams import from_redis_stream

__all__ = ["from_redis_list", "from_redis_stream", "to_redis_list", "to_redis_stream"]
