"""Serves all-MiniLM-L6-v2 on loopback, as an OpenAI-compatible API would. Prints its URL, and then each text it gets."""

import json
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

MODEL = "Xenova/all-MiniLM-L6-v2"
tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
tokenizer.enable_truncation(256)
tokenizer.enable_padding()
network = onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"))


def embed(texts: list[str]) -> list[list[float]]:
    """The mean of each text's token vectors, with length 1."""
    encodings = tokenizer.encode_batch(texts)
    ids, mask = np.array([each.ids for each in encodings]), np.array([each.attention_mask for each in encodings])
    tokens = network.run(None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)})[0]
    sums = (tokens * mask[:, :, None]).sum(axis=1)
    return list((sums / np.linalg.norm(sums, axis=1, keepdims=True)).tolist())


class Embeddings(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        texts = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["input"]
        print(*texts, sep="\n", flush=True)
        body = json.dumps({"data": [{"index": i, "embedding": each} for i, each in enumerate(embed(texts))]}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass


server = HTTPServer(("127.0.0.1", 0), Embeddings)
print(f"http://127.0.0.1:{server.server_port}/v1", flush=True)
server.serve_forever()
