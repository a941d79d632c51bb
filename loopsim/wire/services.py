"""Naming the model service behind a connection that loopsim does not answer."""

from __future__ import annotations

import re

# Hosts are matched without their last label, so that test and regional domains count too.
_HOSTS = {
    "Azure OpenAI": r"(openai|services\.ai|inference\.ai)\.azure|cognitiveservices\.azure",
    "OpenAI": r"api\.openai|chatgpt",
    "Anthropic": r"api\.anthropic",
    "Gemini": r"generativelanguage\.googleapis",
    "Vertex AI": r"([\w-]+-)?aiplatform\.googleapis",
    "Amazon Bedrock": r"bedrock[\w-]*\.[\w.-]+",
    "Amazon SageMaker": r"runtime\.sagemaker\.[\w.-]+",
    "Cohere": r"api\.cohere",
    "Mistral": r"(api|codestral)\.mistral",
    "xAI": r"api\.x",
    "Ollama": r"ollama",
    "Hugging Face": r"(router|api-inference|endpoints)\.huggingface",
    "a host of models": r"openrouter|api\.(groq|deepseek|together|fireworks|cerebras|perplexity"
    r"|replicate|moonshot|sambanova|deepinfra|ai21|writer)|integrate\.api\.nvidia"
    r"|dashscope[\w-]*\.aliyuncs|ml\.cloud\.ibm",
}
_PORTS = {11434: "Ollama", 1234: "LM Studio"}
# What is known to call a model at any host, and is not spoken here.
_PATHS = {
    "OpenAI's Realtime API": r"/(v1|openai)/realtime",
    "OpenAI's Assistants API": r"/(v1|openai)/(assistants|threads)",
    "a batch API": r"/v1(/messages)?/batches|:batchGenerateContent",
    "Anthropic's Text Completions API": r"/v1/complete$",
    "Gemini's Live API": r"BidiGenerateContent",
    "Cohere's v1 API": r"/v1/(chat|generate)$",
    "Bedrock's InvokeModel, for this family of models": r"/model/.+/invoke",
    "a model API": r"/(chat/completions|v1/responses|v1/messages)$|[gG]enerateContent$",
}
_WEB_PORTS = {80, 443, 3000, 4000, 5000, 30000, *range(8000, 9000), *_PORTS}


def model_service(
    host: str, port: int | None = None, path: str = "", transport: str = ""
) -> str | None:
    """What a connection is for, such as "Gemini over gRPC". None unless it is for a model."""
    path = path.partition("?")[0]
    name = next((name for name, sign in _PATHS.items() if re.search(sign, path)), None)
    if name is None:
        hosts = (n for n, sign in _HOSTS.items() if re.search(rf"(^|\.)({sign})\.\w+$", host, re.I))
        name = next(hosts, _PORTS.get(port or 0))
        if name and path and not transport:
            name = f"{name}'s endpoint {path[:100]}"
    return f"{name} over {transport}" if name and transport else name


def may_serve_models(port: object) -> bool:
    """Whether a port is one that model APIs, gateways and local model servers listen on."""
    return port in _WEB_PORTS
