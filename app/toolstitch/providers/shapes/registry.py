"""Each API's shape, by the API's name."""

from toolstitch.apis.chat.view import ChatShape
from toolstitch.apis.messages.view import MessagesShape
from toolstitch.apis.responses.view import ResponsesShape
from toolstitch.model.view import Shape

SHAPES: dict[str, Shape] = {"chat": ChatShape(), "responses": ResponsesShape(), "messages": MessagesShape()}
